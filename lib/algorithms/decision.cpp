#include "algorithms/decision.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

namespace convoke {
namespace {

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// The most bytes at which `rival` is no cheaper than `leader`.
uint64_t break_even(const Cost& leader, const Cost& rival) {
  if (rival.per_kib >= leader.per_kib) return kNoLimit;
  const Picoseconds bytes = (rival.fixed - leader.fixed) * 1024 / (leader.per_kib - rival.per_kib);
  return bytes < kNoLimit ? static_cast<uint64_t>(bytes) : kNoLimit;
}

bool can_follow_layout(Operation operation, bool in_rank_order) {
  return std::ranges::any_of(all_algorithms(), [&](const Algorithm& algorithm) {
    return algorithm.operation == operation && algorithm.shaped_work != nullptr &&
           (algorithm.in_rank_order || !in_rank_order);
  });
}

// On one tier, the algorithms that follow the layout only duplicate simpler ones. The exception is
// a broadcast or reduce through relays, which alone moves the buffer over the root's link just
// once.
bool saves_root_link(const Algorithm& algorithm, const Shape& shape) {
  const bool rooted =
      algorithm.operation == Operation::broadcast || algorithm.operation == Operation::reduce;
  return rooted && algorithm.shaped_work(shape).parts > 1 &&
         !shape.shares_memory(shape.axes().front());
}

}  // namespace

DecisionTable::DecisionTable(const Layout& layout, std::string_view preferred) : model_(layout) {
  for (size_t index = 0; index < kScheduledOperations; ++index) {
    const auto operation = static_cast<Operation>(index);
    ranges_[index] = {plan(operation, false, preferred), plan(operation, true, preferred)};
  }
}

std::string_view DecisionTable::objection_to(const Algorithm& algorithm, bool in_rank_order) const {
  if (in_rank_order && !algorithm.in_rank_order) return "does not combine ranks in order";
  const bool follows_layout = algorithm.shaped_work != nullptr;
  if (!shape().is_on_torus()) {
    const bool is_redundant =
        follows_layout && shape().axes().size() < 2 && !saves_root_link(algorithm, shape());
    return is_redundant ? "there is only one tier" : "";
  }
  if (follows_layout || !can_follow_layout(algorithm.operation, in_rank_order)) return "";
  return "does not keep to the torus's links";
}

// Walks the lower envelope of the algorithms' cost lines, from 0 bytes upwards.
std::vector<DecisionTable::Range> DecisionTable::plan(Operation operation, bool in_rank_order,
                                                      std::string_view preferred) const {
  std::vector<Cost> costs;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation != operation || (in_rank_order && !algorithm.in_rank_order)) continue;
    if (algorithm.name == preferred) return {{kNoLimit, &algorithm}};
    if (!objection_to(algorithm, in_rank_order).empty()) continue;
    for (const Cost& cost : model_.costs_of(algorithm)) costs.push_back(cost);
  }
  if (shape().size() == 1) return {{kNoLimit, costs.front().algorithm}};

  std::vector<Range> ranges;
  while (ranges.empty() || ranges.back().most_bytes != kNoLimit) {
    const uint64_t from = ranges.empty() ? 0 : ranges.back().most_bytes + 1;
    std::erase_if(costs, [&](const Cost& cost) { return cost.most_bytes < from; });
    const Cost leader = std::ranges::min(
        costs, {}, [&](const Cost& cost) { return std::tuple(cost.at(from), cost.per_kib); });
    uint64_t most_bytes = leader.most_bytes;
    for (const Cost& rival : costs) most_bytes = std::min(most_bytes, break_even(leader, rival));
    if (!ranges.empty() && ranges.back().algorithm == leader.algorithm) ranges.pop_back();
    ranges.push_back({most_bytes, leader.algorithm});
  }
  return ranges;
}

}  // namespace convoke
