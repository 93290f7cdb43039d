// The bytes of a stream that may have to be sent again. Positions count from the stream's start.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/copy.hpp"

namespace convoke::network {

class ReplayBuffer {
 public:
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }
  uint64_t size() const { return end_ - begin_; }

  // `copier` is `copy`, or `copy_past_caches` for bytes that will hardly ever be read.
  void append(std::string_view bytes, decltype(copy)* copier = copy);

  // Counts bytes that need not be kept. The buffer must be empty.
  void skip(size_t bytes) { begin_ = end_ += bytes; }

  // Fills `parts` with the bytes from `position` on, as far as they reach, and returns those used.
  std::span<iovec> view(uint64_t position, std::span<iovec> parts) const;

  // Their memory is kept for the next bytes, until `shrink_to_fit`.
  void drop_before(uint64_t position);
  void shrink_to_fit() { spare_.clear(); }

 private:
  using Block = std::array<char, size_t{64} * 1024>;

  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  size_t first_offset_ = 0;  // of `begin_`, in the first block
  std::deque<std::unique_ptr<Block>> blocks_;
  std::vector<std::unique_ptr<Block>> spare_;
};

}  // namespace convoke::network
