#include "plan/plan.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "algorithms/decision.hpp"
#include "base/error.hpp"

namespace convoke::tool {
namespace {

using enum Operation;

constexpr std::array kMemberNames = {"ranks", "numa_nodes", "hosts",      "racks",
                                     "sites", "torus_ring", "torus_patch"};
constexpr std::array kBottleneckNames = {"processor", "numa_link", "host_link", "rack_link",
                                         "site_link"};

bool is_one_of(Operation operation, std::initializer_list<Operation> operations) {
  return std::ranges::count(operations, operation) > 0;
}

// How many times a call's count fits in its larger buffer.
int counts_per_buffer(Operation operation, int ranks) {
  return is_one_of(operation,
                   {barrier, broadcast, allreduce, reduce, scan, reduce_scatterv, allgatherv})
             ? 1
             : ranks;
}

double in_microseconds(Picoseconds time) { return static_cast<double>(time) / 1e6; }

PlanReport::Candidate weigh(const DecisionTable& table, const Algorithm& algorithm, uint64_t bytes,
                            bool in_rank_order) {
  const std::string objection(table.objection_to(algorithm, in_rank_order));
  if (table.shape().size() == 1) return {std::string(algorithm.name), 0, 0, "processor", objection};
  const Cost cost = table.model().cost_at(algorithm, bytes);
  const bool is_short = 2 * cost.fixed > cost.at(bytes);
  return {std::string(algorithm.name), in_microseconds(cost.at(bytes)), in_microseconds(cost.fixed),
          is_short ? "latency" : kBottleneckNames.at(static_cast<size_t>(cost.bottleneck)),
          objection};
}

// Building a schedule takes time in proportion to the number of ranks, so in a large job only a few
// ranks' messages are counted: the root, its neighbour, the first ranks of the second and of the
// emptiest host, the middle rank and the last.
std::set<int> ranks_to_count(const Layout& layout) {
  constexpr int kMostCountedInFull = 256;
  const int size = layout.size();
  std::set<int> ranks;
  for (int rank = 0; rank < size && size <= kMostCountedInFull; ++rank) ranks.insert(rank);
  if (!ranks.empty()) return ranks;

  std::vector<int> ranks_on_host(layout.host_of_rank.back() + 1);
  for (const int host : layout.host_of_rank) ++ranks_on_host[host];
  const auto first_on = [&](auto host) {
    return static_cast<int>(std::ranges::find(layout.host_of_rank, host) -
                            layout.host_of_rank.begin());
  };
  const auto emptiest = std::ranges::min_element(ranks_on_host) - ranks_on_host.begin();
  return {
      0,        1,       first_on(emptiest), first_on(std::min<int>(1, layout.host_of_rank.back())),
      size / 2, size - 1};
}

Sent most_sent(const Algorithm& algorithm, const Layout& layout, const Shape& shape,
               const Tiling& tiling, size_t bytes) {
  Sent most;
  for (const int rank : ranks_to_count(layout)) {
    const Sent sent =
        count_sent(algorithm.schedule({rank, layout.size(), 0, &shape}), tiling, bytes);
    most = {std::max(most.messages, sent.messages), std::max(most.bytes, sent.bytes)};
  }
  return most;
}

std::string reason_for(const PlanReport& report, const PlanOptions& options, bool knows_size) {
  const PlanReport::Candidate& chosen = report.candidates.front();
  if (chosen.algorithm == options.algorithm) return "it was asked for";
  if (report.ranks == 1) return "a single rank sends nothing";
  if (report.candidates.size() == 1 || !report.candidates[1].objection.empty()) {
    return "no other algorithm can serve";
  }
  if (!knows_size) return "the ranks do not share their counts, so the choice is that for no bytes";
  const PlanReport::Candidate& rival = report.candidates[1];
  return text("it is predicted to be the quickest; {} would take {:.2f} times as long",
              rival.algorithm, rival.microseconds / chosen.microseconds);
}

}  // namespace

PlanReport make_plan(const PlanOptions& options) {
  const Operation operation = options.operation;
  const Layout layout = layout_of(options.job);
  const DecisionTable table(layout, options.algorithm);
  const bool in_rank_order =
      options.exact &&
      is_one_of(operation, {allreduce, reduce, scan, reduce_scatter, reduce_scatterv});
  const bool knows_size = !is_one_of(operation, {gatherv, scatterv, alltoallv});
  const int counts = counts_per_buffer(operation, layout.size());

  PlanReport report{.ranks = layout.size(),
                    .hosts = layout.host_of_rank.back() + 1,
                    .collective = std::string(name_of(operation)),
                    .bytes = operation == barrier ? 0 : options.bytes};
  for (const Axis& axis : table.shape().axes()) {
    report.tiers.push_back({kMemberNames.at(static_cast<size_t>(axis.kind)), axis.widest});
  }

  const uint64_t bytes = report.bytes / counts;
  const Algorithm& chosen = table.choose(operation, knows_size ? bytes : 0, in_rank_order);
  if (!options.algorithm.empty() && chosen.name != options.algorithm) {
    refuse("the algorithm '{}' cannot run {}{}", options.algorithm, report.collective,
           in_rank_order ? " in exact mode" : "");
  }
  const Tiling tiling = table.model().tiling(chosen);
  report.tile_bytes = tiling.tile_bytes;
  report.window_tiles = tiling.lag;
  const bool counts_all_blocks = is_one_of(operation, {allgatherv, reduce_scatterv});
  report.sent = most_sent(chosen, layout, table.shape(), tiling,
                          counts_all_blocks ? bytes / layout.size() : bytes);
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation != operation) continue;
    report.candidates.push_back(weigh(table, algorithm, bytes, in_rank_order));
  }
  std::ranges::stable_sort(report.candidates, {}, [&](const PlanReport::Candidate& candidate) {
    return std::tuple(candidate.algorithm != chosen.name, !candidate.objection.empty(),
                      candidate.microseconds);
  });
  report.reason = reason_for(report, options, knows_size);

  for (const auto& [most_bytes, algorithm] : table.ranges(operation, in_rank_order)) {
    const bool is_last = most_bytes >= UINT64_MAX / counts || !knows_size || operation == barrier;
    report.ranges.push_back({is_last ? std::nullopt : std::optional(most_bytes * counts),
                             std::string(algorithm->name)});
    if (is_last) break;
  }
  return report;
}

}  // namespace convoke::tool
