// Ties a schedule's block indices to one call's memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "algorithms/tiling.hpp"

namespace convoke {

// One of the caller's buffers, as blocks.
struct CallBuffer {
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

  // The blocks' memory, with adjacent blocks merged. The gaps between blocks are left out, since
  // they do not belong to the call.
  std::vector<std::span<std::byte>> runs() const {
    std::vector<std::span<std::byte>> blocks = uneven.empty() ? std::vector{extent()} : uneven;
    std::ranges::sort(blocks, {}, [](std::span<std::byte> block) { return block.data(); });
    std::vector<std::span<std::byte>> joined;
    for (const std::span<std::byte> block : blocks) {
      if (block.empty()) continue;
      if (joined.empty() || block.data() > joined.back().data() + joined.back().size()) {
        joined.push_back(block);
      }
      std::span<std::byte>& run = joined.back();
      run = {run.data(), std::max(run.data() + run.size(), block.data() + block.size())};
    }
    return joined;
  }

  // Cuts a single block into parts.
  CallBuffer cut(int parts) const {
    const size_t part = part_bytes(bytes, parts);
    return {.data = data, .bytes = bytes, .stride = part, .longest = part};
  }

  std::byte* data = nullptr;  // null where this rank has no such buffer
  size_t bytes = 0;
  size_t stride = 0;  // 0: there is a single block, which every index names
  size_t longest = 0;
  std::vector<std::span<std::byte>> uneven;  // the `v` forms' blocks
};

struct Binding {
  size_t longest() const { return std::max(input.longest, output.longest); }

  bool is_in_place(int rank) const {
    return !input[rank].empty() && input[rank].data() == output[rank].data();
  }

  // The buffer whose blocks are as long as the scratch blocks with the same indices.
  const CallBuffer& model_of_scratch() const {
    const bool has_input = input.bytes > 0 || !input.uneven.empty();
    return !has_input || !output.uneven.empty() ? output : input;
  }

  CallBuffer input;
  CallBuffer output;
};

}  // namespace convoke
