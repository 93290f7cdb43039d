#include "algorithms/checker/value.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace convoke::checker {

Value Value::input_of(int rank, int block) {
  Value value{.tree = mix(mix(0, rank), block), .block = block, .lowest = rank};
  value.contributors.set(rank);
  return value;
}

Value Value::reduction_of(std::span<const Value> sources) {
  Value result{
      .tree = sources.size(), .block = sources[0].block, .lowest = kMostRanks, .reduced = true};
  int previous = -1;
  for (const Value& source : sources) {
    if (source.finished_by >= 0) refuse("reduces a finished result");
    if (source.block != result.block) refuse("mixes blocks {} and {}", result.block, source.block);
    if ((result.contributors & source.contributors).any()) refuse("counts a contribution twice");
    result.contributors |= source.contributors;
    result.scaled |= source.scaled;
    result.tree = mix(result.tree, source.tree);
    result.lowest = std::min(result.lowest, source.lowest);
    result.in_rank_order &= !source.reduced && source.lowest > previous;
    previous = source.lowest;
  }
  return result;
}

Value Value::scaled_by(int rank) const {
  if (reduced || lowest != rank) refuse("scales something other than its own input");
  if (scaled.any()) refuse("scales its input twice");
  Value result = *this;
  result.scaled = contributors;
  return result;
}

}  // namespace convoke::checker
