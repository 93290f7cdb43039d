// What the host and the kernels say to each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "convoke.h"

namespace convoke::cuda {

inline constexpr unsigned kThreadsPerBlock = 512;
inline constexpr unsigned kMostServingBlocks = 32;
inline constexpr size_t kMostSources = 64;

// What one thread loads at a time, where every buffer is aligned to it.
inline constexpr size_t kPackBytes = 16;

// out[i] = ((sources[0][i] op sources[1][i]) op ...) / divisor, with the bits of the CPU's kernels.
// `out` is either disjoint from a source or equal to it.
struct alignas(kPackBytes) Work {
  std::byte factor[kPackBytes];  // one element, which multiplies the result if `scales` is set
  std::byte* out;
  uint64_t bytes;
  convoke_dtype dtype;
  convoke_op op;
  uint32_t divisor;
  uint16_t source_count;
  bool scales;
  const std::byte* sources[kMostSources];
};

// Pinned memory through which the host hands work to a kernel that is running already. Orders count
// from 1. The first is empty, and only shows that a block has begun.
struct Mailbox {
  static constexpr uint64_t kGone = UINT64_MAX;

  // The host writes these.
  Work work;
  uint64_t posted;
  uint64_t released;  // no order will follow

  // Each block writes the last order that it has finished, and at last kGone.
  alignas(128) uint64_t finished[kMostServingBlocks];
};

}  // namespace convoke::cuda
