// The protocol. Each direction's frames are sends on one queue pair, and so stay in order.
//
//   small message:  eager ──▶                large message:  offer ──▶
//                                                                  ◀── grant
//                                                            write with immediate ──▶  (per rail)
//
// An eager frame or an offer costs one credit, which comes back once the message has been taken.
// The receiver grants offers in order.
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

// One bit for each of a pair's rails.
using RailSet = uint8_t;

constexpr bool has(RailSet rails, size_t rail) { return (rails >> rail & 1) != 0; }

struct Frame {
  enum class Kind : uint8_t { eager, offer, grant, credit };

  Kind kind = Kind::credit;
  RailSet rails = 0;  // offer: the one nearest the sender's GPU, if any; grant: those to write on
  uint16_t credits = 0;
  uint32_t size = 0;  // the message's
  uint64_t tag = 0;
};

// Follows a grant's frame.
struct Target {
  uint64_t address = 0;
  std::array<uint32_t, kMostRails> keys = {};
  uint32_t immediate = 0;  // to come back with each write
  uint32_t unused = 0;
};

static_assert(sizeof(Frame) == 16 && sizeof(Target) == 32);

constexpr int most_stripes(size_t size) {
  return static_cast<int>(std::clamp<size_t>(size / kSmallestStripe, 1, kMostRails));
}

// The rails take equal stripes, in order. The last may be shorter.
constexpr size_t stripe_bytes(size_t size, RailSet rails) {
  return round_up(divide_rounding_up(size, std::popcount(rails)), kCacheLine);
}

[[noreturn]] inline void fail_on_bad_frame(std::string_view what) {
  fail(CONVOKE_ERROR_SYSTEM, "a peer broke the protocol of the verbs transport with {}", what);
}

}  // namespace convoke::verbs
