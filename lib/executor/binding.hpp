// Ties a schedule's block indices to one call's memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/aligned_buffer.hpp"

namespace convoke {

// One of the caller's buffers, as blocks.
struct Blocks {
  std::span<std::byte> operator[](int index) const {
    if (!uneven.empty()) return uneven[index];
    const size_t offset = std::min(index * stride, bytes);
    return {data + offset, std::min(longest, bytes - offset)};
  }

  // From the first byte of any block to the last.
  std::span<std::byte> extent() const {
    if (uneven.empty()) return {data, bytes};
    std::span<std::byte> all;
    for (const std::span<std::byte> block : uneven) {
      if (block.empty()) continue;
      if (all.empty()) all = block;
      all = {std::min(all.data(), block.data()),
             std::max(all.data() + all.size(), block.data() + block.size())};
    }
    return all;
  }

  // Cuts a single block into parts of whole cache lines. The last ones may be short, or empty.
  Blocks cut(int parts) const {
    const size_t part = round_up(divide_rounding_up(bytes, parts), kCacheLine);
    return {.data = data, .bytes = bytes, .stride = part, .longest = part};
  }

  std::byte* data = nullptr;  // null where this rank has no such buffer
  size_t bytes = 0;
  size_t stride = 0;  // 0: there is a single block, which every index names
  size_t longest = 0;
  std::vector<std::span<std::byte>> uneven;  // the `v` forms' blocks
};

struct Binding {
  // The length of a scratch block that is like the blocks with this index.
  size_t length_like(int index) const {
    const bool has_input = input.bytes > 0 || !input.uneven.empty();
    const bool only_output_knows = !has_input || !output.uneven.empty();
    return (only_output_knows ? output : input)[index].size();
  }

  Blocks input;
  Blocks output;
};

}  // namespace convoke
