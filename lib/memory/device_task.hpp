// What the library asks a GPU to compute. Kernels read these structs too, so they are plain data.
#pragma once

#include <cstddef>
#include <cstdint>

#include "convoke.h"

namespace convoke {

inline constexpr size_t kMostDeviceSources = 64;

// A failed call's outputs are filled with this byte. It makes a NaN in every floating-point type.
inline constexpr std::byte kPoisonByte{0xff};

// out[i] = ((sources[0][i] op sources[1][i]) op ...) / divisor, with the bits of the CPU's kernels.
// `out` is either disjoint from a source or equal to it. With no source, every byte gets factor[0].
struct alignas(16) DeviceTask {
  static DeviceTask copy(std::byte* to, const std::byte* from, size_t bytes) {
    const uintptr_t bits = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from);
    return {.out = to,
            .bytes = bytes,
            .dtype = (bits | bytes) % sizeof(uint32_t) == 0 ? CONVOKE_UINT32 : CONVOKE_UINT8,
            .op = CONVOKE_BOR,
            .divisor = 1,
            .source_count = 1,
            .sources = {from}};
  }

  static DeviceTask fill(std::byte* to, std::byte value, size_t bytes) {
    return {.factor = {value}, .out = to, .bytes = bytes};
  }

  bool is_copy() const { return source_count == 1 && op == CONVOKE_BOR && dtype != CONVOKE_BOOL; }

  std::byte factor[16];  // one element, which multiplies the result if `scales` is set
  std::byte* out;
  uint64_t bytes;
  convoke_dtype dtype;
  convoke_op op;
  uint32_t divisor;
  uint16_t source_count;
  bool scales;
  const std::byte* sources[kMostDeviceSources];
};

inline constexpr int kMostKernelRanks = 16;

// Pinned memory through which a rank's host and its collective kernels tell each other of trouble.
struct KernelStatus {
  enum Failure : uint64_t { none, stopped, mismatch, departure, timeout };
  static constexpr uint64_t kPeerShift = 8;

  // The host writes these. A kernel reads them only when it has to wait.
  uint64_t stop;
  uint64_t has_departed[kMostKernelRanks];

  // The kernels write these.
  alignas(128) uint64_t finished;  // the last ticket that succeeded
  uint64_t failure;                // a Failure, and above it the peer at fault
  uint64_t waits_for[kMostKernelRanks];
};

// One rank's part in a collective that runs as one kernel. Each rank has a window of device memory
// that the others have mapped. It writes its input to their windows, and makes its output from its
// own.
struct KernelCollective {
  std::byte* windows[kMostKernelRanks];
  KernelStatus* status;
  const std::byte* input;
  std::byte* output;
  uint64_t bytes;          // that go to each rank
  uint64_t input_stride;   // from one rank's block to the next; 0 if all get the same
  uint64_t output_stride;  // likewise; 0 if the ranks' blocks are reduced to one
  uint64_t signature;      // the same on all ranks that make the same call
  uint64_t ticket;         // orders the launches from 1; 0 in a graph, which may be replayed
  uint64_t timeout_nanoseconds;
  int rank;
  int size;
  convoke_dtype dtype;
  convoke_op op;
  uint32_t divisor;
};

}  // namespace convoke
