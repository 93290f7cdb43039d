// The protocol. Each direction's frames are sends on one queue pair, and so stay in order.
//
//   small message:  eager ──▶        large message:        ◀── grant
//                                                    offer ──▶
//                                     write with immediate ──▶  (on each path)
//
// An eager frame or an offer costs one credit, which comes back once the message has been taken.
//
// A receive is granted as soon as it is posted, so its message seldom waits. The grant names the
// header that it expects, and the sender ignores it if the message has another. A receive whose
// memory cannot be pinned is granted only after the offer, since it takes room that all peers
// share.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"
#include "transports/transport.hpp"
#include "transports/verbs/address.hpp"

namespace convoke::verbs {

inline constexpr size_t kLargestEager = 8192;
inline constexpr size_t kCredits = 32;
inline constexpr size_t kSmallestStripe = size_t{64} * 1024;

static_assert(kLargestEager < kSmallestDirectMessage);

// One bit for each of a pair's paths.
using PathSet = uint8_t;

constexpr bool has(PathSet paths, size_t path) { return (paths >> path & 1) != 0; }

struct Frame {
  enum class Kind : uint8_t { eager, offer, grant, credit };

  Header header() const { return {tag, size}; }

  Kind kind = Kind::credit;
  // In an offer, the paths nearest the sender's GPU, if any. In a grant, the paths to write on.
  PathSet paths = 0;
  uint16_t credits = 0;
  uint32_t size = 0;  // the message's
  uint64_t tag = 0;
};

// Where the sender must write a message. It follows the frame of a grant.
struct Target {
  uint64_t address = 0;
  std::array<uint32_t, kMostPaths> keys = {};
  uint32_t message = 0;  // the message's number, which comes back as each write's immediate
  uint32_t unused = 0;
};

static_assert(sizeof(Frame) == 16 && sizeof(Target) == 32);

inline constexpr size_t kGrantBytes = sizeof(Frame) + sizeof(Target);

// A power of two, so that two rails with two paths each carry equal shares.
constexpr int most_stripes(size_t size) {
  return static_cast<int>(
      std::bit_floor(std::clamp<size_t>(size / kSmallestStripe, 1, kMostPaths)));
}

// The paths take equal stripes, in order. The last may be shorter.
constexpr size_t stripe_bytes(size_t size, PathSet paths) {
  return round_up(divide_rounding_up(size, std::popcount(paths)), kCacheLine);
}

[[noreturn]] inline void fail_on_bad_frame(std::string_view what) {
  fail(CONVOKE_ERROR_SYSTEM, "a peer broke the protocol of the verbs transport with {}", what);
}

}  // namespace convoke::verbs
