#include "algorithms/cost.hpp"

#include <algorithm>
#include <map>
#include <span>

namespace convoke {
namespace {

using Kind = Axis::Kind;

std::map<int, int64_t> ranks_in_each(std::span<const int> group_of_rank) {
  std::map<int, int64_t> ranks;
  for (const int group : group_of_rank) ++ranks[group];
  return ranks;
}

// The most pairs of ranks that any one group separates, with one rank inside it and one outside.
int64_t pairs_divided_by(std::span<const int> group_of_rank) {
  int64_t most = 0;
  for (const auto& [group, ranks] : ranks_in_each(group_of_rank)) {
    most = std::max(most, ranks * (std::ssize(group_of_rank) - ranks));
  }
  return most;
}

Prices with_oversubscription(Prices prices, const Layout& layout, Tuning::Oversubscription extra) {
  if (!layout.oversubscribed()) return prices;
  prices.round += extra.round;
  prices.common_exchange = extra.common_exchange;
  return prices;
}

Prices on_network(const Prices& usual, const Layout& layout) {
  return with_oversubscription(usual, layout, layout.tuning.oversubscribed_sockets);
}

Prices in_memory(const Prices& usual, const Layout& layout) {
  if (!layout.oversubscribed() || !layout.is_one_host()) {
    return with_oversubscription(usual, layout, layout.tuning.oversubscribed_tier);
  }
  Prices prices = layout.tuning.oversubscribed_host;
  prices.link_byte = usual.link_byte;
  prices.turns = layout.ranks_per_cpu;
  return prices;
}

Prices at_speed(Prices prices, LinkSpeed speed) {
  constexpr uint64_t kPicosecondBitsPerByteSecond = 8'000'000'000'000;
  if (speed.latency_nanoseconds != 0) {
    prices.round = static_cast<int64_t>(speed.latency_nanoseconds) * kNanosecond;
  }
  if (speed.bits_per_second != 0) {
    prices.link_byte = static_cast<int64_t>(kPicosecondBitsPerByteSecond / speed.bits_per_second);
  }
  return prices;
}

Bottleneck link_of(const Axis& axis) {
  if (axis.is_inside_host()) return Bottleneck::numa_link;
  return axis.kind == Kind::sites ? Bottleneck::site_link : Bottleneck::rack_link;
}

// The time of the busiest CPU, given that of the busiest rank, when `prices.turns` ranks share each
// CPU. If only one rank is busy, each of the others does one peer's share of that rank's work.
Picoseconds in_turns(Picoseconds time, const Work& work, const Prices& prices) {
  const int64_t peers = work.exchanges / std::max<int64_t>(work.rounds, 1);
  return time + time * (prices.turns - 1) / (work.one_busy_rank ? std::max<int64_t>(peers, 1) : 1);
}

// The overhead of the messages that carry one tile of every block.
Picoseconds message_time(const Work& work, const Prices& prices) {
  const int64_t exchange = prices.exchange + (work.one_busy_rank ? 0 : prices.common_exchange);
  return in_turns(work.exchanges * exchange + work.messages() * prices.message, work, prices);
}

Picoseconds fixed_time(const Work& work, const Prices& prices) {
  return work.rounds * prices.round * prices.turns + message_time(work, prices);
}

// How many blocks the bytes of a call are spread over.
int64_t blocks_in_call(Operation operation, int size, int64_t parts) {
  const bool counts_all_blocks =
      operation == Operation::allgatherv || operation == Operation::reduce_scatterv;
  return counts_all_blocks ? size : parts;
}

// Processors and links work in parallel, so the time for a byte is that of the slowest.
struct Pace {
  void limit(Bottleneck name, Picoseconds time) {
    if (time > per_byte) *this = {time, name};
  }

  Picoseconds per_byte = 0;
  Bottleneck bottleneck = Bottleneck::processor;
};

}  // namespace

CostModel::CostModel(const Layout& layout)
    : shape_(layout),
      sizes_(layout),
      takes_turns_(layout.shared_memory && layout.is_one_host() && layout.oversubscribed()) {
  const Tuning& tuning = layout.tuning;
  const Prices network = at_speed(layout.rdma ? tuning.rdma : tuning.tcp, layout.between_hosts);
  inside_numa_node_ = in_memory(tuning.cache, layout);
  between_numa_nodes_ = in_memory(tuning.numa, layout);
  over_loopback_ = on_network(tuning.tcp, layout);
  between_hosts_ = on_network(network, layout);
  between_racks_ = on_network(at_speed(network, layout.between_racks), layout);
  between_sites_ = on_network(at_speed(tuning.sites, layout.between_sites), layout);

  // The NICs' speed stands in for the link's only on a plain network. It says nothing about RDMA or
  // a rack's uplink, and on a torus each NIC leads to a different host.
  const bool is_guess = layout.between_hosts.bits_per_second == 0 && !layout.rdma;
  if (is_guess && shape_.spans_hosts() && shape_.axes().back().kind == Kind::hosts) {
    nic_byte_ = at_speed({}, {.bits_per_second = layout.nic_bits_per_second}).link_byte;
  }

  if (!layout.is_one_host()) {
    shared_links_.push_back(
        {Bottleneck::host_link, between_hosts_.link_byte, pairs_divided_by(layout.host_of_rank)});
  }
  for (const Axis& axis : shape_.axes()) {
    if (!axis.has_member_links() || (axis.is_inside_host() && !layout.is_one_host())) continue;
    const std::vector<int>& members = axis.kind == Kind::sites   ? layout.site_of_rank
                                      : axis.kind == Kind::racks ? layout.rack_of_rank
                                                                 : layout.numa_node_of_rank;
    shared_links_.push_back(
        {link_of(axis), prices_along(axis).link_byte, pairs_divided_by(members)});
  }
}

Footprint CostModel::footprint_of(const Algorithm& algorithm) const {
  return algorithm.work != nullptr ? Footprint::of(algorithm.work(shape_.size()))
                                   : Footprint::of(algorithm.shaped_work(shape_));
}

Tiling CostModel::tiling(const Algorithm& algorithm, Duration round_trip) const {
  const Footprint footprint = footprint_of(algorithm);
  if (!shape_.spans_hosts()) return sizes_.tiling(footprint, 1, 0);
  const Prices& prices = prices_along(shape_.axes().back());
  const Picoseconds measured =
      Picoseconds{std::chrono::nanoseconds(round_trip).count()} * kNanosecond;
  const Cost steady = costs_of(algorithm).back();
  Picoseconds tick = steady.per_kib * steady.blocks * sizes_.tile_bytes(footprint) / 1024;
  if (nic_byte_ != 0) tick = tick * nic_byte_ / prices.link_byte;
  const Picoseconds ticks = std::max<Picoseconds>(measured, 2 * prices.round) / (tick + 1) + 1;
  return sizes_.tiling(footprint, static_cast<size_t>(ticks), prices.least_window);
}

// The time for one byte of every block. The price of a byte includes the message overhead of
// full-sized tiles, so smaller tiles are charged for their extra messages.
Picoseconds CostModel::processor_time(const Work& work, const Prices& prices,
                                      size_t tile_bytes) const {
  const int64_t moved = work.sent + work.received;
  const Picoseconds time = (moved - work.repeated) * prices.byte +
                           work.repeated * prices.repeated_byte +
                           (work.contended ? moved * prices.contended_byte : 0) +
                           work.unshared * prices.unshared_byte + work.staged * prices.staged_byte;
  const size_t full = sizes_.usual_tile_bytes();
  const Picoseconds messages = message_time(work, prices);
  return in_turns(time, work, prices) + messages / std::min(tile_bytes, full) - messages / full;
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
  if (axis.kind == Kind::sites) return between_sites_;
  return axis.kind == Kind::racks ? between_racks_ : between_hosts_;
}

// An algorithm that ignores the layout is charged the outermost tier's prices. Its ranks may lie in
// any order, so a shared link is charged for the blocks in proportion to the pairs of ranks that it
// separates.
Cost CostModel::flat_cost(const Algorithm& algorithm) const {
  const int size = shape_.size();
  Work work = algorithm.work(size);
  const Footprint footprint = Footprint::of(work);
  const size_t tile_bytes = sizes_.tile_bytes(footprint);
  // A rank that has been descheduled finds its caches cold, so every message costs as much as the
  // first from that peer.
  if (takes_turns_) work.exchanges = std::max(work.exchanges, work.received);
  const Prices& prices = size == 1 ? inside_numa_node_ : prices_along(shape_.axes().back());
  const bool root_moves_most = work.one_busy_rank || algorithm.operation == Operation::gather ||
                               algorithm.operation == Operation::scatter;

  Pace pace{processor_time(work, prices, tile_bytes)};
  int64_t filling_byte = prices.byte;
  for (const SharedLink& link : shared_links_) {
    Picoseconds time = Picoseconds{std::max(work.sent, work.received)} * link.byte;
    if (!root_moves_most) time = time * link.pairs / (size - 1);
    if (work.contended) time += time * prices.contended_byte / prices.byte;
    pace.limit(link.name, time);
    filling_byte = std::max(filling_byte, link.byte / 2);  // a tile is counted at both ends
  }
  // In a star, a rank sends one tile for each stage and must then wait for the hub. A call of more
  // tiles needs every rank to be scheduled again, and other CPUs idle while the hub waits for its
  // own. So on an oversubscribed host the estimate holds only up to that size.
  const bool has_limit = takes_turns_ && footprint.is_star;
  const int64_t blocks = blocks_in_call(algorithm.operation, size, work.parts);
  return {.algorithm = &algorithm,
          .fixed = fixed_time(work, prices) + Picoseconds{work.filling} * tile_bytes * filling_byte,
          .per_kib = pace.per_byte * 1024 / blocks,
          .bottleneck = pace.bottleneck,
          .blocks = blocks,
          .most_bytes = has_limit ? (work.rounds + 1) * tile_bytes : UINT64_MAX};
}

// Gives two estimates. In a short call the tiers run one after another. In a long one they do so
// only for the first tile of each block, and then overlap.
std::vector<Cost> CostModel::shaped_costs(const Algorithm& algorithm) const {
  const ShapedWork work = algorithm.shaped_work(shape_);
  const size_t tile_bytes = sizes_.tile_bytes(Footprint::of(work));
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
    const Picoseconds on_fullest = processor_time(fullest, prices, tile_bytes);
    const Picoseconds on_emptiest = processor_time(emptiest, prices, tile_bytes);
    const Picoseconds on_host_link = Picoseconds{along.on_host_link} * between_hosts_.link_byte;
    const Picoseconds on_member_link = Picoseconds{along.on_member_link} * prices.link_byte;
    fixed += std::max(fixed_time(fullest, prices), fixed_time(emptiest, prices));
    in_turn += std::max({on_fullest, on_emptiest, on_host_link, on_member_link});
    in_fullest += on_fullest;
    in_emptiest += on_emptiest;
    host_link += on_host_link;
    overlapped.limit(link_of(axis), on_member_link);
  }
  overlapped.limit(Bottleneck::host_link, host_link);
  overlapped.limit(Bottleneck::processor, std::max(in_fullest, in_emptiest));

  const int64_t blocks = blocks_in_call(algorithm.operation, shape_.size(), work.parts);
  const Picoseconds filling = (in_turn - overlapped.per_byte) * tile_bytes;
  return {{&algorithm, fixed, in_turn * 1024 / blocks, overlapped.bottleneck, blocks},
          {&algorithm, fixed + filling, overlapped.per_byte * 1024 / blocks, overlapped.bottleneck,
           blocks}};
}

}  // namespace convoke
