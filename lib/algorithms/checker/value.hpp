// What a block holds, in symbols.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>

#include "algorithms/checker/checker.hpp"

namespace convoke::checker {

using RankSet = std::bitset<kMostRanks>;

// A reduction of some ranks' input(block). The functions throw if their result could never be part
// of a correct output.
struct Value {
  static Value input_of(int rank, int block);
  static Value reduction_of(std::span<const Value> sources);
  Value scaled_by(int rank) const;

  bool is_written() const { return contributors.any(); }

  RankSet contributors;
  RankSet scaled;     // the contributors that have applied their factors
  uint64_t tree = 0;  // a hash of the whole expression, operand order included
  int block = 0;
  int lowest = 0;        // the lowest rank among the contributors
  int finished_by = -1;  // the rank that ran the `finish` step, if any has
  bool reduced = false;
  bool in_rank_order = true;  // at most one fold, over inputs in ascending order
};

}  // namespace convoke::checker
