// How a schedule becomes a pipeline. All ranks of a call must use the same tiling.
//
// Blocks are cut into tiles. The executor's loop counts ticks, and runs stage s of tile t at tick t
// + s * lag. So a message has `lag` ticks to travel, and the bytes sent in that many ticks are in
// flight: they are the call's window. A stage of Reach::near adds one tick instead of `lag`, so
// that slow links start early and never idle.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "algorithms/schedule.hpp"
#include "base/aligned_buffer.hpp"

namespace convoke {

struct Tiling {
  // Short tiles of a step's blocks are joined, as many as fit in a message.
  int blocks_per_message(size_t longest_block) const {
    const size_t each = std::clamp<size_t>(longest_block, 1, tile_bytes);
    return static_cast<int>(std::max<size_t>(message_bytes / each, 1));
  }

  size_t tile_bytes = 0;  // a multiple of 64
  size_t message_bytes = 0;
  size_t lag = 1;
};

// A buffer is cut into parts of whole cache lines. The last ones may be short, or empty.
constexpr size_t part_bytes(size_t buffer_bytes, int parts) {
  return parts == 1 ? buffer_bytes : round_up(divide_rounding_up(buffer_bytes, parts), kCacheLine);
}

struct Sent {
  auto operator<=>(const Sent&) const = default;

  uint64_t messages = 0;
  uint64_t bytes = 0;
};

// What a rank sends in a call whose count comes to this many bytes.
Sent count_sent(const Schedule& schedule, const Tiling& tiling, size_t count_bytes);

}  // namespace convoke
