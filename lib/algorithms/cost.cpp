#include "algorithms/cost.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "algorithms/tuning.hpp"

namespace convoke {
namespace {

using Kind = Axis::Kind;

constexpr size_t kTileAlignment = 64;

std::map<int, int64_t> ranks_in_each(std::span<const int> group_of_rank) {
  std::map<int, int64_t> ranks;
  for (const int group : group_of_rank) ++ranks[group];
  return ranks;
}

// The most pairs of ranks that have just one of the two in some group.
int64_t pairs_divided_by(std::span<const int> group_of_rank) {
  int64_t most = 0;
  for (const auto& [group, ranks] : ranks_in_each(group_of_rank)) {
    most = std::max(most, ranks * (std::ssize(group_of_rank) - ranks));
  }
  return most;
}

bool is_one_host(const Layout& layout) { return std::ranges::max(layout.host_of_rank) == 0; }

Prices when_crowded(Prices prices, const Layout& layout,
                    tuning::Crowding crowding = tuning::kCrowdedSockets) {
  if (!layout.crowded()) return prices;
  prices.round += crowding.round;
  prices.common_exchange = crowding.common_exchange;
  return prices;
}

Prices in_memory(const Prices& uncrowded, const Layout& layout) {
  if (!layout.crowded() || !is_one_host(layout)) {
    return when_crowded(uncrowded, layout, tuning::kCrowdedTier);
  }
  Prices prices = tuning::kCrowdedHost;
  prices.link_byte = uncrowded.link_byte;
  prices.turns = layout.ranks_per_cpu;
  return prices;
}

Prices at_speed(Prices prices, LinkSpeed speed) {
  constexpr uint64_t kPicosecondBitsPerByteSecond = 8'000'000'000'000;
  if (speed.latency_nanoseconds != 0) {
    prices.round = static_cast<int64_t>(speed.latency_nanoseconds) * tuning::kNanosecond;
  }
  if (speed.bits_per_second != 0) {
    prices.link_byte = static_cast<int64_t>(kPicosecondBitsPerByteSecond / speed.bits_per_second);
  }
  return prices;
}

// Shrinks a tile until `tiles` of them fit the budget.
size_t within_budget(size_t tile_bytes, size_t tiles) {
  const size_t bytes = std::min(tile_bytes, tuning::kMemoryBudget / std::max<size_t>(tiles, 1));
  return std::max(bytes - bytes % kTileAlignment, kTileAlignment);
}

size_t ideal_tile_bytes(const Layout& layout) {
  if (layout.shared_memory && is_one_host(layout)) {
    const size_t cache =
        layout.private_cache_bytes != 0 ? layout.private_cache_bytes : tuning::kUsualPrivateCache;
    const size_t share = cache / std::max(layout.ranks_per_cpu, 2);
    return within_budget(
        std::clamp(share / layout.size(), tuning::kSmallestSharedTile, tuning::kLargestSharedTile),
        1);
  }
  int64_t local_peers = 0;
  for (const auto& [host, ranks] : ranks_in_each(layout.host_of_rank)) {
    local_peers = std::max(local_peers, ranks - 1);
  }
  return within_budget(tuning::kNetworkTile, tuning::kTilesPerLocalPeer * local_peers);
}

bool is_star(const Work& work) { return work.one_busy_rank && work.rounds > 1; }

// The time of the busiest CPU, given that of the busiest rank. Where only one rank is busy, each of
// its peers does as much as it does for one of them.
Picoseconds in_turns(Picoseconds time, const Work& work, const Prices& prices) {
  const int64_t peers = work.exchanges / std::max<int64_t>(work.rounds, 1);
  return time + time * (prices.turns - 1) / (work.one_busy_rank ? std::max<int64_t>(peers, 1) : 1);
}

Picoseconds fixed_time(const Work& work, const Prices& prices) {
  const int64_t exchange = prices.exchange + (work.one_busy_rank ? 0 : prices.common_exchange);
  const Picoseconds messages =
      work.exchanges * exchange + (work.sent + work.received) * prices.message;
  return work.rounds * prices.round * prices.turns + in_turns(messages, work, prices);
}

// For one byte of every block.
Picoseconds processor_time(const Work& work, const Prices& prices) {
  const int64_t moved = work.sent + work.received;
  const Picoseconds time = (moved - work.repeated) * prices.byte +
                           work.repeated * prices.repeated_byte +
                           (work.contended ? moved * prices.contended_byte : 0) +
                           work.unshared * prices.unshared_byte + work.staged * prices.staged_byte;
  return in_turns(time, work, prices);
}

// How many blocks the bytes of a call are spread over.
int64_t blocks_in_call(Operation operation, int size, int64_t parts) {
  const bool counts_all_blocks =
      operation == Operation::allgatherv || operation == Operation::reduce_scatterv;
  return counts_all_blocks ? size : parts;
}

// Processors and links work at once, so the slowest sets the pace.
struct Pace {
  void limit(Bottleneck name, Picoseconds time) {
    if (time > per_byte) *this = {time, name};
  }

  Picoseconds per_byte = 0;
  Bottleneck bottleneck = Bottleneck::processor;
};

}  // namespace

// A rank has only a few tiles under way in each turn on its CPU, and a star cannot make up for that
// with a tile from every peer. Its small tiles would cost more turns than they save in the caches.
CostModel::CostModel(const Layout& layout)
    : shape_(layout),
      takes_turns_(layout.shared_memory && is_one_host(layout) && layout.crowded()),
      ideal_tile_bytes_(ideal_tile_bytes(layout)),
      star_tile_bytes_(takes_turns_ ? tuning::kLargestSharedTile : ideal_tile_bytes_) {
  const Prices network = at_speed(tuning::kNetwork, layout.between_hosts);
  inside_numa_node_ = in_memory(tuning::kSharedMemory, layout);
  between_numa_nodes_ = in_memory(tuning::kBetweenNumaNodes, layout);
  over_loopback_ = when_crowded(tuning::kNetwork, layout);
  between_hosts_ = when_crowded(network, layout);
  between_racks_ = when_crowded(at_speed(network, layout.between_racks), layout);

  const Kind outermost = shape_.axes().empty() ? Kind::ranks : shape_.axes().back().kind;
  if (outermost == Kind::numa_nodes) {
    shared_links_.push_back({Bottleneck::numa_link, between_numa_nodes_.link_byte,
                             pairs_divided_by(layout.numa_node_of_rank)});
  }
  if (!is_one_host(layout)) {
    shared_links_.push_back(
        {Bottleneck::host_link, between_hosts_.link_byte, pairs_divided_by(layout.host_of_rank)});
  }
  if (outermost == Kind::racks) {
    shared_links_.push_back(
        {Bottleneck::rack_link, between_racks_.link_byte, pairs_divided_by(layout.rack_of_rank)});
  }
}

size_t CostModel::tile_bytes(const Algorithm& algorithm) const {
  if (algorithm.work != nullptr) {
    const Work work = algorithm.work(shape_.size());
    return within_budget(is_star(work) ? star_tile_bytes_ : ideal_tile_bytes_, work.tiles_held);
  }
  const ShapedWork work = algorithm.shaped_work(shape_);
  const size_t overlapping =
      std::max(tuning::kMemoryBudget / work.parts, tuning::kSmallestTieredTile);
  return within_budget(std::min(ideal_tile_bytes_, overlapping), work.tiles_held);
}

std::vector<Cost> CostModel::costs_of(const Algorithm& algorithm) const {
  return algorithm.work != nullptr ? std::vector{flat_cost(algorithm)} : shaped_costs(algorithm);
}

Cost CostModel::cost_at(const Algorithm& algorithm, uint64_t bytes) const {
  return std::ranges::min(costs_of(algorithm), {},
                          [&](const Cost& cost) { return cost.at(bytes); });
}

const Prices& CostModel::prices_along(const Axis& axis) const {
  if (shape_.shares_memory(axis)) {
    return axis.kind == Kind::ranks ? inside_numa_node_ : between_numa_nodes_;
  }
  if (axis.is_inside_host()) return over_loopback_;
  return axis.kind == Kind::racks ? between_racks_ : between_hosts_;
}

// A star's rank sends a tile for each stage before it must hear back. With more tiles than that,
// every rank needs further turns, and other CPUs stand idle while the hub waits for its own.
uint64_t CostModel::most_bytes(const Algorithm& algorithm, const Work& work) const {
  return takes_turns_ && is_star(work) ? (work.rounds + 1) * tile_bytes(algorithm) : UINT64_MAX;
}

// An algorithm that ignores the layout pays the outermost tier's prices. Its ranks may lie in any
// order, so a link carries the same share of its blocks as it divides of all pairs of ranks.
Cost CostModel::flat_cost(const Algorithm& algorithm) const {
  const int size = shape_.size();
  Work work = algorithm.work(size);
  // After a turn away from the CPU, a second message from a peer is as cold as the first.
  if (takes_turns_) work.exchanges = std::max(work.exchanges, work.received);
  const Prices& prices = size == 1 ? inside_numa_node_ : prices_along(shape_.axes().back());
  const bool root_moves_most = work.one_busy_rank || algorithm.operation == Operation::gather ||
                               algorithm.operation == Operation::scatter;

  Pace pace{processor_time(work, prices)};
  int64_t filling_byte = prices.byte;
  for (const SharedLink& link : shared_links_) {
    Picoseconds time = Picoseconds{std::max(work.sent, work.received)} * link.byte;
    if (!root_moves_most) time = time * link.pairs / (size - 1);
    if (work.contended) time += time * prices.contended_byte / prices.byte;
    pace.limit(link.name, time);
    filling_byte = std::max(filling_byte, link.byte / 2);  // a tile is counted at both ends
  }
  return {
      &algorithm,
      fixed_time(work, prices) + Picoseconds{work.filling} * tile_bytes(algorithm) * filling_byte,
      pace.per_byte * 1024 / blocks_in_call(algorithm.operation, size, work.parts), pace.bottleneck,
      most_bytes(algorithm, work)};
}

// The first tile of each block passes through the tiers one after another. The rest overlap.
std::vector<Cost> CostModel::shaped_costs(const Algorithm& algorithm) const {
  const ShapedWork work = algorithm.shaped_work(shape_);
  Picoseconds fixed = 0;
  Picoseconds in_turn = 0;
  Picoseconds in_fullest = 0;
  Picoseconds in_emptiest = 0;
  Picoseconds host_link = 0;
  Pace overlapped;
  for (size_t index = 0; index < work.axes.size(); ++index) {
    const Axis& axis = shape_.axes()[index];
    const AxisWork& along = work.axes[index];
    const Prices& prices = prices_along(axis);
    const auto& [fullest, emptiest] = along.of_ranks;
    const Picoseconds on_processor =
        std::max(processor_time(fullest, prices), processor_time(emptiest, prices));
    const Picoseconds on_host_link = Picoseconds{along.on_host_link} * between_hosts_.link_byte;
    const Picoseconds on_member_link = Picoseconds{along.on_member_link} * prices.link_byte;
    fixed += std::max(fixed_time(fullest, prices), fixed_time(emptiest, prices));
    in_turn += std::max({on_processor, on_host_link, on_member_link});
    in_fullest += processor_time(fullest, prices);
    in_emptiest += processor_time(emptiest, prices);
    host_link += on_host_link;
    overlapped.limit(axis.is_inside_host() ? Bottleneck::numa_link : Bottleneck::rack_link,
                     on_member_link);
  }
  overlapped.limit(Bottleneck::host_link, host_link);
  overlapped.limit(Bottleneck::processor, std::max(in_fullest, in_emptiest));

  const int64_t blocks = blocks_in_call(algorithm.operation, shape_.size(), work.parts);
  const Picoseconds filling = (in_turn - overlapped.per_byte) * tile_bytes(algorithm);
  return {
      {&algorithm, fixed, in_turn * 1024 / blocks, overlapped.bottleneck},
      {&algorithm, fixed + filling, overlapped.per_byte * 1024 / blocks, overlapped.bottleneck}};
}

}  // namespace convoke
