// The blocks that one step of a schedule works on.
//
// In operations with a block for each rank, a block's index is that rank: an allgather's whole
// input is input(rank), and a reduce-scatter's whole output is output(rank). In the others the
// buffers are cut into Schedule::parts() blocks. A call in place makes input(i) and output(i) the
// same memory, as a broadcast always does. A schedule must allow for that, and never writes input.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace convoke {

// Blocks of one buffer, with evenly spaced indices.
struct Range {
  enum class Buffer : uint8_t { input, output, scratch };

  auto operator<=>(const Range&) const = default;

  int index(int nth) const { return first + nth * stride; }
  Range part(int skipped, int taken) const;

  Buffer buffer = Buffer::input;
  int first = 0;
  int count = 1;
  int stride = 1;

  // A scratch block is as long as the caller's blocks with its index. A range of them lies side by
  // side in one of the schedule's scratch areas, from this offset, which counts blocks.
  int area = 0;
  int offset = 0;
};

// A list of blocks. It is stored as ranges, so a regular pattern takes the room of a single block.
class Blocks {
 public:
  Blocks() = default;
  explicit Blocks(Range range) { *this += range; }

  auto operator<=>(const Blocks&) const = default;

  int count() const { return count_; }
  bool empty() const { return count_ == 0; }
  std::span<const Range> ranges() const { return ranges_; }

  // Each block as a range of its own.
  std::vector<Range> one_by_one() const;

  Blocks part(int skipped, int taken) const;

  // The same blocks, rotated so that the nth comes first.
  Blocks starting_at(int nth) const { return part(nth, count_ - nth) + part(0, nth); }

  Blocks& operator+=(Range range);
  Blocks& operator+=(const Blocks& more);
  friend Blocks operator+(Blocks front, const Blocks& back) { return std::move(front += back); }

 private:
  std::vector<Range> ranges_;
  int count_ = 0;
};

inline Blocks input(int first, int count = 1) {
  return Blocks(Range{Range::Buffer::input, first, count});
}
inline Blocks output(int first, int count = 1) {
  return Blocks(Range{Range::Buffer::output, first, count});
}

}  // namespace convoke
