// The trees of the hierarchical algorithms. Each block of a call has a tree over all the ranks. It
// is made of one small tree (patterns.hpp) for each group of each axis (shape.hpp), which brings
// the block to one member of the group, its target. A rank represents a group on the next axis if
// it represents the group's target.
//
// To spread the work, blocks have different targets. A block's address has one digit for each axis,
// which picks the target in every group along that axis. A rank's address is its position in each
// of its groups. Groups may be unequal: one with fewer members than the digit has values takes the
// digit modulo its width, and one with more spaces the targets evenly.
#pragma once

#include <vector>

#include "algorithms/axes/patterns.hpp"
#include "algorithms/position.hpp"

namespace convoke::axes {

// One rank's part in every block's tree. Peers are ranks.
struct Forest {
  std::vector<Branch> branches;
  int rounds = 0;
  int near_rounds = 0;  // how many of the first rounds stay within a host or a site
};

// How many values each digit takes in the addresses of blocks.
std::vector<int> radices_of(const Shape& shape, const Nest& nest, Cut cut);

int count_blocks(const Shape& shape, Cut cut);

// On a torus, blocks take turns to use different orientations, so that every link is busy. An
// orientation is an order of the axes and a direction round the rings. Elsewhere there is one.
int count_orientations(const Shape& shape, Cut cut);

Forest build_forest(const Shape& shape, Position at, Cut cut);

// The trees that bring an uncut buffer along the first `axes` axes only, and the ranks at their
// tops.
struct Subtrees {
  Forest forest;
  std::vector<int> leaders;
};

Subtrees build_subtrees(const Shape& shape, int rank, size_t axes);

}  // namespace convoke::axes
