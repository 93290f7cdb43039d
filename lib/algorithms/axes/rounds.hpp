// A forest, read round by round. Blocks that go the same way at the same time form one message.
#pragma once

#include <vector>

#include "algorithms/axes/forest.hpp"
#include "algorithms/schedule.hpp"

namespace convoke::axes {

struct Batch {
  std::vector<int> blocks;  // in rising order
  std::vector<int> peers;   // one parent, or some children
  bool is_at_top = true;    // this rank has no parent for any of the blocks
  bool is_last = true;      // none of them has children in a later round
};

// Batches are in the order of their first blocks, so sender and receiver list them in one order.
struct Round {
  Reach reach = Reach::far;
  std::vector<Batch> with_parents;
  std::vector<Batch> with_children;
};

std::vector<Round> rounds_of(const Forest& forest);

}  // namespace convoke::axes
