// What the host and the kernel that holds a stream say to each other, through pinned memory.
#pragma once

#include "memory/device_task.hpp"

namespace convoke::cuda {

inline constexpr unsigned kThreadsPerBlock = 512;
inline constexpr unsigned kMostServingBlocks = 32;

// What one thread loads at a time, where every buffer is aligned to it.
inline constexpr size_t kPackBytes = 16;

// One of a call's outputs, in a list.
struct Output {
  std::byte* data;
  uint64_t bytes;
  const Output* next;
};

// Hands tasks to a kernel that is running already. Orders count from 1. The first is empty, and
// only shows that a block has begun.
struct Mailbox {
  static constexpr uint64_t kGone = UINT64_MAX;

  // Bits of `ending`.
  static constexpr uint64_t kReleased = 1;  // no order will follow
  static constexpr uint64_t kPoisons = 2;   // fill `outputs` before ending
  static constexpr uint64_t kFollows = 4;   // end only after the kernel of `followed`

  // The host writes these.
  DeviceTask task;
  uint64_t posted;
  uint64_t ending;
  const Output* outputs;
  const Mailbox* followed;
  uint64_t blocks;

  // Each block writes the last order that it has finished, and at last kGone.
  alignas(128) uint64_t finished[kMostServingBlocks];
};

}  // namespace convoke::cuda
