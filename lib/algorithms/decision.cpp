#include "algorithms/decision.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "algorithms/tuning.hpp"

namespace convoke {
namespace {

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();
constexpr size_t kTileAlignment = 64;

size_t ranks_on_fullest_host(const Layout& layout) {
  std::vector<size_t> ranks(layout.host_of_rank.size());
  size_t most = 0;
  for (const int host : layout.host_of_rank) most = std::max(most, ++ranks[host]);
  return most;
}

bool all_share_memory(const Layout& layout) {
  return layout.shared_memory &&
         std::ranges::all_of(layout.host_of_rank, [](int host) { return host == 0; });
}

Prices prices_for(const Layout& layout) {
  Prices prices = all_share_memory(layout) ? tuning::kSharedMemory : tuning::kNetwork;
  if (layout.crowded) prices.round += tuning::kCrowdedRound;
  if (layout.crowded && all_share_memory(layout)) prices.common_exchange = tuning::kCrowdedExchange;
  return prices;
}

// Shrinks a tile until `tiles` of them fit the budget.
size_t within_budget(size_t tile_bytes, size_t tiles) {
  const size_t bytes = std::min(tile_bytes, tuning::kMemoryBudget / std::max<size_t>(tiles, 1));
  return std::max(bytes - bytes % kTileAlignment, kTileAlignment);
}

size_t ideal_tile_bytes(const Layout& layout) {
  if (all_share_memory(layout)) {
    return std::clamp(tuning::kCacheBytes / layout.host_of_rank.size(), tuning::kSmallestSharedTile,
                      tuning::kLargestSharedTile);
  }
  const size_t local_peers = ranks_on_fullest_host(layout) - 1;
  return within_budget(tuning::kNetworkTile, tuning::kTilesPerLocalPeer * local_peers);
}

// An algorithm's time is a straight line in the call's bytes.
struct Cost {
  const Algorithm* algorithm;
  int64_t fixed;
  int64_t per_kib;
};

Cost cost_of(const Algorithm& algorithm, int size, const Prices& prices, int64_t tile_bytes) {
  const Work work = algorithm.work(size);
  const int64_t moved = work.sent + work.received;
  const int64_t exchange = prices.exchange + (work.one_busy_rank ? 0 : prices.common_exchange);
  const int64_t fixed = work.rounds * prices.round + work.exchanges * exchange +
                        moved * prices.message + work.filling * tile_bytes * prices.byte;
  const int64_t per_block_byte =
      (moved - work.repeated) * prices.byte + work.repeated * prices.repeated_byte +
      (work.contended ? moved * prices.contended_byte : 0) + work.staged * prices.staged_byte;
  const bool counts_all_blocks = algorithm.operation == Operation::allgatherv ||
                                 algorithm.operation == Operation::reduce_scatterv;
  return {&algorithm, fixed, per_block_byte * 1024 / (counts_all_blocks ? size : work.parts)};
}

// The most bytes at which `rival` is no cheaper than `leader`.
uint64_t break_even(const Cost& leader, const Cost& rival) {
  if (rival.per_kib >= leader.per_kib) return kNoLimit;
  return (rival.fixed - leader.fixed) * 1024 / (leader.per_kib - rival.per_kib);
}

}  // namespace

DecisionTable::DecisionTable(const Layout& layout, std::string_view preferred)
    : size_(static_cast<int>(layout.host_of_rank.size())),
      prices_(prices_for(layout)),
      ideal_tile_bytes_(ideal_tile_bytes(layout)),
      largest_tile_bytes_(within_budget(ideal_tile_bytes_, 1)) {
  for (size_t index = 0; index < kScheduledOperations; ++index) {
    const auto operation = static_cast<Operation>(index);
    ranges_[index] = {plan(operation, false, preferred), plan(operation, true, preferred)};
  }
}

size_t DecisionTable::tile_bytes(const Algorithm& algorithm) const {
  return within_budget(ideal_tile_bytes_, algorithm.work(size_).tiles_held);
}

// Follows the lowest of the algorithms' lines, from 0 bytes upwards.
std::vector<DecisionTable::Range> DecisionTable::plan(Operation operation, bool in_rank_order,
                                                      std::string_view preferred) const {
  std::vector<Cost> costs;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation != operation || (in_rank_order && !algorithm.in_rank_order)) continue;
    if (algorithm.name == preferred) return {{kNoLimit, &algorithm}};
    costs.push_back(
        cost_of(algorithm, size_, prices_, static_cast<int64_t>(tile_bytes(algorithm))));
  }
  if (size_ == 1) return {{kNoLimit, costs.front().algorithm}};

  std::vector<Range> ranges;
  Cost leader = std::ranges::min(
      costs, {}, [](const Cost& cost) { return std::tuple(cost.fixed, cost.per_kib); });
  while (ranges.empty() || ranges.back().most_bytes != kNoLimit) {
    const Cost next = std::ranges::min(costs, {}, [&](const Cost& rival) {
      return std::tuple(break_even(leader, rival), rival.per_kib, rival.fixed);
    });
    ranges.push_back({break_even(leader, next), leader.algorithm});
    leader = next;
  }
  return ranges;
}

}  // namespace convoke
