// What ranks must agree on in one call, and its wording in messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/hash.hpp"

namespace convoke {

enum class Operation : uint8_t {
  barrier,
  broadcast,
  allreduce,
  reduce,
  scan,
  reduce_scatter,
  reduce_scatterv,
  allgather,
  allgatherv,
  gather,
  gatherv,
  scatter,
  scatterv,
  alltoall,
  alltoallv,
  split,  // runs as an allgather
  agree,  // runs as an allreduce
  send,
  recv,
};

// The operations before `split` are those that have algorithms.
inline constexpr size_t kScheduledOperations = static_cast<size_t>(Operation::split);

constexpr bool reduces(Operation operation) {
  using enum Operation;
  return operation == allreduce || operation == reduce || operation == scan ||
         operation == reduce_scatter || operation == reduce_scatterv;
}

std::string_view name_of(Operation operation);

struct Call {
  // Values of `op` beyond the built-in ones. A created operator's id is local, so it is not used.
  static constexpr uint8_t kPrescaledSum = 100;
  static constexpr uint8_t kCommutingCallback = 101;
  static constexpr uint8_t kOrderedCallback = 102;

  // Bits of `flags`.
  static constexpr uint8_t kExact = 1;
  static constexpr uint8_t kRefused = 2;  // for its arguments; all else but the operation is zero

  uint64_t sequence = 0;  // a communicator's collectives count from 1; 0 for send and recv
  uint64_t count = 0;     // the total in allgatherv and reduce-scatterv; 0 in the other `v` forms
  uint64_t detail = 0;    // a hash of the `v` counts that all ranks know, and of the algorithm
  int32_t root = 0;       // the tag, in send and recv
  Operation operation = Operation::barrier;
  uint8_t dtype = 0;
  uint8_t op = 0;
  uint8_t flags = 0;

  bool operator==(const Call&) const = default;

  bool refused() const { return (flags & kRefused) != 0; }

  // Whether two ranks' calls with one sequence number belong together.
  bool matches(const Call& other) const { return *this == other || (refused() && other.refused()); }

  // Of all but the sequence number. Mixed with that, it is the signature of the call's messages.
  uint64_t fingerprint() const {
    const uint64_t kind = uint64_t{static_cast<uint32_t>(root)} << 32 |
                          uint64_t{static_cast<uint8_t>(operation)} << 24 | uint64_t{dtype} << 16 |
                          uint64_t{op} << 8 | flags;
    return mix(mix(kind, count), detail);
  }
};

// "allreduce #1842 (float32 sum, 1048576 elements)". It never says "rank N", since a message must
// name the ranks at fault first. Any bytes from a peer make a Call that is safe to describe.
std::string describe(const Call& call);

}  // namespace convoke
