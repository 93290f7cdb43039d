// Every number that decides a call's algorithm or its tiles on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "algorithms/work.hpp"

namespace convoke::tuning {

inline constexpr int64_t kNanosecond = 1000;
inline constexpr int64_t kMicrosecond = 1000 * kNanosecond;
inline constexpr size_t kKiB = 1024;

// Between ranks that share memory.
inline constexpr Prices kSharedMemory{
    .round = 300 * kNanosecond,
    .exchange = 30 * kNanosecond,
    .message = 15 * kNanosecond,
    .byte = 80,
    .repeated_byte = 0,
    .contended_byte = 0,
    .unshared_byte = 8,  // two ranks share the summing early, as their buffers may need no copy
    .staged_byte = 30,
};

// Between NUMA nodes, a cache line takes twice as long, and a node's ranks share 40 GB/s.
inline constexpr Prices kBetweenNumaNodes = [] {
  Prices prices = kSharedMemory;
  prices.round *= 2;
  prices.link_byte = 25;
  return prices;
}();

// Between hosts, and wherever else memory is not shared. A link carries 25 Gbit/s. A cluster file
// replaces `round` and `link_byte`.
inline constexpr Prices kNetwork{
    .round = 6 * kMicrosecond,
    .exchange = 5 * kMicrosecond,
    .message = 100 * kNanosecond,
    .byte = 160,
    .repeated_byte = 160,
    .contended_byte = 40,
    .unshared_byte = 0,
    .staged_byte = 30,
    .link_byte = 320,
};

// Where one host's ranks outnumber its CPUs, with no link to wait for. A round is a context switch.
// A message finds the caches cold, but most of its bytes stay in those of one CPU.
inline constexpr Prices kCrowdedHost{
    .round = 600 * kNanosecond,
    .exchange = 290 * kNanosecond,
    .message = 15 * kNanosecond,
    .byte = 25,
    .unshared_byte = 12,
    .staged_byte = 10,
};

// Where there are sockets too, a rank that waits for its turn to run also delays the links.
struct Crowding {
  int64_t round;            // added to each
  int64_t common_exchange;  // every rank's exchanges take time from all the others
};

inline constexpr Crowding kCrowdedSockets{5 * kMicrosecond, 0};
inline constexpr Crowding kCrowdedTier{5 * kMicrosecond, 200 * kNanosecond};

// In shared memory, a few receivers each get a copy of a message, since one slot for them all
// passes from cache to cache as they read it, and must then be won back. A rank that reads as many
// messages can afford more copies of a reduce's result or of a small block, unless a pipeline needs
// the room in the caches.
inline constexpr size_t kMostCopies = 3;
inline constexpr size_t kMostCopiesOfReply = 7;
inline constexpr size_t kSmallReply = 8 * kKiB;

// So few ranks cannot fill the links between NUMA nodes, and a tier would only add a copy.
inline constexpr int kMostRanksWithoutNumaTier = 8;

// Beyond this, a leader hears from its group sooner through a tree than from each member in turn.
inline constexpr int kWidestStar = 16;

// Up to this, halving saves no time, and its unequal flows fill a link less well under BBR.
inline constexpr int kWidestNetworkStar = 4;

// Cutting a buffer finer than this only evens out the work inside unequal hosts.
inline constexpr int kMostPartsPerRank = 8;

// In shared memory, a tile from every rank should fit in half of a core's own cache, or in a
// rank's share of it where more than two take turns.
inline constexpr size_t kUsualPrivateCache = 1024 * kKiB;  // where the system does not say
inline constexpr size_t kLargestSharedTile = 64 * kKiB;
inline constexpr size_t kSmallestSharedTile = 8 * kKiB;

inline constexpr size_t kNetworkTile = 256 * kKiB;

// Tiers overlap only in a call of several tiles, so a tile shrinks as the parts multiply, to this.
inline constexpr size_t kSmallestTieredTile = 64 * kKiB;

// Tiles shrink to keep a rank's scratch within this, and also its queues to peers on its own host.
inline constexpr size_t kMemoryBudget = 8 * kKiB * kKiB;
inline constexpr size_t kTilesPerLocalPeer = 4;  // a pair may trade 3 more, beyond the budget

}  // namespace convoke::tuning
