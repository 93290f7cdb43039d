#include "algorithms/blocks.hpp"

#include <algorithm>

namespace convoke {
namespace {

// Makes `range` longer if `next` carries on its pattern.
bool extend(Range& range, const Range& next) {
  const int stride = range.count == 1 ? next.first - range.first : range.stride;
  const bool follows_in_area = range.area == next.area && range.offset + range.count == next.offset;
  if (range.buffer != next.buffer || (range.buffer == Range::Buffer::scratch && !follows_in_area) ||
      next.first != range.first + range.count * stride ||
      (next.count > 1 && next.stride != stride)) {
    return false;
  }
  range.stride = stride;
  range.count += next.count;
  return true;
}

}  // namespace

Range Range::part(int skipped, int taken) const {
  return {.buffer = buffer,
          .first = index(skipped),
          .count = taken,
          .stride = taken > 1 ? stride : 1,
          .area = area,
          .offset = buffer == Buffer::scratch ? offset + skipped : 0};
}

std::vector<Range> Blocks::one_by_one() const {
  std::vector<Range> blocks;
  blocks.reserve(count_);
  for (const Range& range : ranges_) {
    for (int nth = 0; nth < range.count; ++nth) blocks.push_back(range.part(nth, 1));
  }
  return blocks;
}

Blocks Blocks::part(int skipped, int taken) const {
  Blocks part;
  for (const Range& range : ranges_) {
    const int skipped_here = std::min(skipped, range.count);
    part += range.part(skipped_here, std::min(range.count - skipped_here, taken - part.count_));
    skipped -= skipped_here;
  }
  return part;
}

Blocks& Blocks::operator+=(Range range) {
  if (range.count > 0 && (ranges_.empty() || !extend(ranges_.back(), range))) {
    ranges_.push_back(range);
  }
  count_ += range.count;
  return *this;
}

Blocks& Blocks::operator+=(const Blocks& more) {
  for (const Range& range : more.ranges_) *this += range;
  return *this;
}

}  // namespace convoke
