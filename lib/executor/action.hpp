// An action is a schedule's step, with the addresses of one call's memory filled in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "executor/plan.hpp"
#include "transports/transport.hpp"

namespace convoke {

// The addresses of a block's tiles. A scratch block has room for only a few tiles, so it reuses its
// slots in rotation.
struct Place {
  std::byte* tile(size_t index) const {
    return index == 0 ? first : first + (index < slots ? index : index % slots) * stride;
  }

  std::byte* first = nullptr;
  size_t stride = 0;
  size_t slots = SIZE_MAX;
};

// Equally long blocks that are evenly spaced in memory.
struct Run {
  Place place;  // of the first block
  ptrdiff_t pitch = 0;
  size_t block_bytes = 0;
  int begin = 0;  // their positions in the step's list of blocks
  int end = 0;
};

// The blocks that a step reads or writes.
struct Memory {
  Place place;                // of the first block
  std::span<const Run> runs;  // empty if that is the only one
};

struct Source : Memory {
  bool is_message() const { return peer >= 0; }

  int peer = -1;
};

// A step that has something to do.
struct Action {
  Step::Verb verb = Step::Verb::send;
  bool flushes = false;  // it is the last send of its stage

  // Hints for shared memory; see program_hints.cpp.
  ZeroCopy zero_copy = ZeroCopy::none;  // of a send
  bool has_few_receivers = true;
  bool streams = false;  // a copy that would only push more useful things out of the caches
  bool reduces_in_place = false;    // a reduce whose result may go straight into peers' buffers
  bool sends_result = false;        // a send of the result of the reduce just before it
  bool awaits_in_place = false;     // a copy that the peer's in-place reduction may make needless
  const std::byte* cold = nullptr;  // a block to prefetch, since no cache is likely to hold it

  Memory target;        // what it writes or, in a send, what it sends
  size_t bytes = 0;     // of all its blocks together
  size_t slices = 1;    // the messages that one tile of its blocks fills
  uint64_t serial = 0;  // of its first piece; see Program::serial_of
  std::span<const int> peers;
  std::span<Source> sources;
  const Plan::Node* node = nullptr;
};

// What an action does at one time: one tile of as many of its blocks as fit in a message.
struct Piece {
  size_t tile = 0;
  size_t bytes = 0;
  std::byte* target = nullptr;
  bool is_joined = false;     // its action has several blocks
  bool is_scattered = false;  // its bytes do not all follow `target`
  size_t slice = 0;
  int begin = 0;  // among the action's blocks
  int end = 1;
};

// Tiles of consecutive blocks that are contiguous in memory.
struct Stretch {
  std::byte* data = nullptr;
  size_t bytes_each = 0;
  int blocks = 0;
};

}  // namespace convoke
