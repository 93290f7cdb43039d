// The device memory in which a rank receives its peers' data for the collective kernel.
//
// Each block of the kernel works alone, with the blocks of the same index on the other ranks. In
// one round, they trade one chunk. Rounds use two sets of slots in turn: a rank cannot be two
// rounds ahead of a peer, since it needs that peer's chunk to end each one.
#pragma once

#include "memory/cuda/mailbox.hpp"

namespace convoke::cuda {

inline constexpr unsigned kMostCollectiveBlocks = 32;
inline constexpr size_t kChunkBytes = kThreadsPerBlock * kPackBytes;

// The slots follow it.
struct alignas(256) Window {
  // A flag holds a round's low bits, and above them the call's signature.
  static constexpr uint64_t kRoundMask = 0xffff;

  static constexpr size_t slot_offset(uint64_t round, unsigned block, int sender, int ranks) {
    return sizeof(Window) +
           ((round % 2 * kMostCollectiveBlocks + block) * ranks + sender) * kChunkBytes;
  }
  static constexpr size_t bytes_for(int ranks) {
    return slot_offset(1, kMostCollectiveBlocks, 0, ranks);
  }

  // Each sender writes its own, after its chunk.
  uint64_t flags[2][kMostCollectiveBlocks][kMostKernelRanks];

  // Only this rank's kernels use the rest. Rounds are counted here since a graph's launches all
  // have the same arguments.
  unsigned long long rounds_begun[kMostCollectiveBlocks];
  uint64_t rounds_ended[kMostCollectiveBlocks];
  uint64_t last_ticket;
  uint64_t has_failed;
  unsigned blocks_ended;
};

}  // namespace convoke::cuda
