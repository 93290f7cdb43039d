// A tree over the ranks for each block of a call, made of one tree for each group of each axis.
//
// A block has an address: a digit for each axis, which picks the target in every group along it. In
// a rank's own address, the digits are its positions. A group that is too narrow for a digit takes
// the remainder, so groups may be unequal, and one that is wider spreads the digits evenly. The
// rank that stands for a group is the one that stands for its target.
#pragma once

#include <vector>

#include "algorithms/axes/patterns.hpp"
#include "algorithms/position.hpp"

namespace convoke::axes {

// One rank's part in every block's tree. Peers are ranks.
struct Forest {
  std::vector<Branch> branches;
  int rounds = 0;
  int near_rounds = 0;  // the first, which stay within a host or a site
};

// How many values each digit takes in the addresses of blocks.
std::vector<int> radices_of(const Shape& shape, const Nest& nest, Cut cut);

int count_blocks(const Shape& shape, Cut cut);

// The ways round a torus that parts are dealt to: each order of its axes, in one or two directions.
int count_lanes(const Shape& shape, Cut cut);

Forest grow_forest(const Shape& shape, Position at, Cut cut);

// One whole block's trees along the first axes alone, and the ranks at their tops.
struct Grove {
  Forest forest;
  std::vector<int> leaders;
};

Grove grow_grove(const Shape& shape, int rank, size_t axes);

}  // namespace convoke::axes
