// Inputs whose reduction is exact in every type and every order, so that results can be checked bit
// for bit. They are small whole numbers; in a narrow type, only a few ranks add to each element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "convoke.h"

namespace convoke::tool {

// An endless sequence of elements, which repeats.
class Pattern {
 public:
  Pattern(std::vector<std::byte> period, size_t element_size)
      : period_(std::move(period)), element_size_(element_size) {}

  void fill(std::span<std::byte> buffer) const;

  // The elements that differ from the sequence, read from its element `first` on.
  size_t count_wrong(std::span<const std::byte> buffer, size_t first) const;

 private:
  std::vector<std::byte> period_;
  size_t element_size_;
};

class Patterns {
 public:
  Patterns(convoke_dtype dtype, convoke_op op, int ranks);

  Pattern input(int rank) const { return reduced(rank, rank + 1); }

  // The reduction of the inputs of ranks `begin` to `end` - 1.
  Pattern reduced(int begin, int end) const;

 private:
  int64_t value(int rank, size_t index) const;

  convoke_dtype dtype_;
  convoke_op op_;
  int ranks_;
  int64_t lowest_ = 0;
  int64_t highest_ = 0;
  int64_t contributors_ = 0;  // to one element; the other ranks hold `neutral_`
  int64_t neutral_ = 0;
};

}  // namespace convoke::tool
