// Every number that decides a call's algorithm or its tiles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "algorithms/work.hpp"

namespace convoke::tuning {

inline constexpr int64_t kNanosecond = 1000;
inline constexpr int64_t kMicrosecond = 1000 * kNanosecond;

// For a group on one host that shares memory.
inline constexpr Prices kSharedMemory{
    .round = 300 * kNanosecond,
    .exchange = 30 * kNanosecond,
    .message = 15 * kNanosecond,
    .byte = 80,
    .repeated_byte = 0,
    .contended_byte = 0,
    .staged_byte = 30,
};

// For any other group.
inline constexpr Prices kNetwork{
    .round = 6 * kMicrosecond,
    .exchange = 5 * kMicrosecond,
    .message = 100 * kNanosecond,
    .byte = 160,
    .repeated_byte = 160,
    .contended_byte = 40,
    .staged_byte = 30,
};

// Added to a round where ranks outnumber CPUs, since each must wait for its turn to run.
inline constexpr int64_t kCrowdedRound = 3 * kMicrosecond;

// And on one such host, every rank's exchanges take time from all the others.
inline constexpr int64_t kCrowdedExchange = 200 * kNanosecond;

inline constexpr size_t kKiB = 1024;

// In shared memory, a tile from every rank should fit in a core's cache.
inline constexpr size_t kCacheBytes = 512 * kKiB;
inline constexpr size_t kLargestSharedTile = 64 * kKiB;
inline constexpr size_t kSmallestSharedTile = 8 * kKiB;

inline constexpr size_t kNetworkTile = 256 * kKiB;

// Tiles shrink to keep a rank's scratch within this, and also its queues to peers on its own host.
inline constexpr size_t kMemoryBudget = 8 * kKiB * kKiB;
inline constexpr size_t kTilesPerLocalPeer = 4;

}  // namespace convoke::tuning
