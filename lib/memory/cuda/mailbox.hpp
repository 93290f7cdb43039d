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

  // `command` holds the last order's number times kOrder, and these bits, which say how to end.
  static constexpr uint64_t kReleased = 1;  // no order will follow
  static constexpr uint64_t kPoisons = 2;   // fill `outputs` before ending
  static constexpr uint64_t kFollows = 4;   // end only after the kernel of `followed`
  static constexpr uint64_t kOrder = 8;

  // The host writes these.
  DeviceTask task;
  uint64_t command;
  const Output* outputs;
  const Mailbox* followed;
  uint64_t blocks;

  // Each block writes 1 as it begins, and kGone as it ends. In between, the first block writes the
  // last order that has been finished.
  alignas(128) uint64_t finished[kMostServingBlocks];
};

// Device memory through which the kernel's first block hands tasks to its others.
struct Relay {
  DeviceTask task;
  uint64_t posted;
  uint64_t ending;
  unsigned long long blocks_ended;
};

}  // namespace convoke::cuda
