#include "algorithms/tile_sizes.hpp"

#include <algorithm>
#include <vector>

namespace convoke {
namespace {

constexpr size_t kKiB = 1024;

// In shared memory, one tile from every rank should fit in half of a core's own cache. Where more
// than two ranks share a CPU, it should fit in one rank's share of that cache.
constexpr size_t kUsualPrivateCache = 1024 * kKiB;  // where the system does not say
constexpr size_t kLargestSharedTile = 64 * kKiB;
constexpr size_t kSmallestSharedTile = 8 * kKiB;

// A rank has a few slots of shared memory, each the size of a message, for every peer on its host.
// So messages shrink on a host of many ranks, but not so far that they slow the network.
constexpr size_t kLargestNetworkTile = 256 * kKiB;
constexpr size_t kSmallestNetworkTile = 128 * kKiB;
constexpr size_t kBudgetForOneSlotEach = 2048 * kKiB;

// The tiers of a hierarchical algorithm overlap only if each part has several tiles. So the more
// parts there are, the smaller the tile.
constexpr size_t kLargestTileOfAllParts = 8192 * kKiB;
constexpr size_t kSmallestTieredTile = 64 * kKiB;

size_t in_whole_lines(size_t bytes) { return std::max(bytes - bytes % kCacheLine, kCacheLine); }

bool is_shared_memory(const Layout& layout) { return layout.shared_memory && layout.is_one_host(); }

size_t usual_tile_bytes_on(const Layout& layout) {
  if (is_shared_memory(layout)) {
    const size_t cache =
        layout.private_cache_bytes != 0 ? layout.private_cache_bytes : kUsualPrivateCache;
    const size_t share = cache / std::max(layout.ranks_per_cpu, 2) / layout.size();
    return in_whole_lines(std::clamp(share, kSmallestSharedTile, kLargestSharedTile));
  }
  std::vector<size_t> ranks_on_host(layout.size());
  for (const int host : layout.host_of_rank) ++ranks_on_host[host];
  const size_t local_peers = std::max<size_t>(std::ranges::max(ranks_on_host) - 1, 1);
  return in_whole_lines(
      std::clamp(kBudgetForOneSlotEach / local_peers, kSmallestNetworkTile, kLargestNetworkTile));
}

// Blocks that share a message are packed into scratch, which is held for two stages: that of the
// send, and the next, in which the peer takes it.
size_t scratch_tiles(const Footprint& footprint, bool packs) {
  return std::max<int64_t>(footprint.in_scratch + (packs ? 2 * footprint.joined : 0), 1);
}

}  // namespace

// Blocks can be joined only if there are more of them than peers to send them to.
Footprint Footprint::of(const Work& work) {
  const int64_t distinct = work.sent - work.repeated;
  return {.in_flight = std::max(work.sent, work.received),
          .in_scratch = work.tiles_held,
          .joined = distinct > work.exchanges ? distinct : 0,
          .is_star = work.one_busy_rank && work.rounds > 1};
}

Footprint Footprint::of(const ShapedWork& work) {
  Footprint all{.in_scratch = work.tiles_held, .tiered_parts = work.parts};
  for (const AxisWork& along : work.axes) {
    const auto& [fullest, emptiest] = along.of_ranks;
    all.in_flight += std::max({fullest.sent, fullest.received, emptiest.sent, emptiest.received});
    all.joined += std::max(fullest.sent - fullest.repeated, emptiest.sent - emptiest.repeated);
  }
  return all;
}

// On an oversubscribed host, a rank gets only a few tiles under way each time that it runs. Other
// algorithms make up for that with a tile from every peer, but a star cannot. Small tiles would
// cost it more in context switches than they save in cache misses, so it gets the largest.
TileSizes::TileSizes(const Layout& layout)
    : usual_tile_bytes_(usual_tile_bytes_on(layout)),
      message_bytes_(is_shared_memory(layout) && layout.oversubscribed() ? kLargestSharedTile
                                                                         : usual_tile_bytes_) {}

size_t TileSizes::tile_bytes(const Footprint& footprint) const {
  size_t bytes = footprint.is_star ? message_bytes_ : usual_tile_bytes_;
  if (footprint.tiered_parts > 0) {
    bytes = std::min(
        bytes, std::max(kLargestTileOfAllParts / footprint.tiered_parts, kSmallestTieredTile));
  }
  bytes = std::min(bytes, kScratchBudget / scratch_tiles(footprint, false));

  // Tiles of over half a message never share one, so they need scratch for packing only in a call
  // whose blocks are shorter than that.
  const size_t half = message_bytes_ / 2;
  if (bytes <= half || half * (footprint.in_scratch + footprint.joined) > kScratchBudget) {
    bytes = std::min(bytes, kScratchBudget / scratch_tiles(footprint, true));
  }
  return in_whole_lines(bytes);
}

Tiling TileSizes::tiling(const Footprint& footprint, size_t ticks, size_t bytes) const {
  Tiling tiling{tile_bytes(footprint), message_bytes_};
  const size_t in_flight = std::max<int64_t>(footprint.in_flight, 1);
  const size_t in_scratch = scratch_tiles(footprint, tiling.blocks_per_message(SIZE_MAX) > 1);
  const size_t most = kLargestWindow / (std::max(in_flight, in_scratch) * tiling.tile_bytes);
  const size_t wanted = std::max(ticks, divide_rounding_up(bytes, in_flight * tiling.tile_bytes));
  tiling.lag = std::max<size_t>(std::min(wanted, most), 1);
  return tiling;
}

}  // namespace convoke
