// The trees by which one group's members bring a block to one of them, the target.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "algorithms/shape.hpp"

namespace convoke::axes {

struct Hop {
  int peer = 0;
  int round = 0;

  // Identifies the block's tree up to this hop. A step that receives from several children needs
  // the same blocks from each, so blocks share a message only if they have the same value here. 0
  // for patterns in which a node never has two children in one round.
  uint64_t tree = 0;
};

// One node's part in a tree. It receives from all its children before it sends to its parent.
struct Branch {
  std::optional<Hop> parent;
  std::vector<Hop> children;  // in the order of their rounds
};

void rename_peers(Branch& branch, auto new_name) {
  if (branch.parent) branch.parent->peer = new_name(branch.parent->peer);
  for (Hop& child : branch.children) child.peer = new_name(child.peer);
}

// How a call's buffer is cut into blocks, and where each block's tree ends.
enum class Cut : uint8_t {
  whole,    // one block, for the root or a leader: the fewest messages
  by_rank,  // a block for each rank
  shared,   // parts, whose targets are spread evenly along every axis
  rooted,   // parts that all end at the root, by different trees
};

// Where a member and one block's target are in their group. Peers are positions in the group too.
struct GroupPlace {
  int width = 1;
  int position = 0;
  int target = 0;
  std::optional<int> relay;  // if the group holds the root: the relay's index among the others
  bool mirrored = false;     // round a ring the other way
};

// The kind of tree that suits an axis.
class Pattern {
 public:
  enum class Kind : uint8_t {
    star,      // each member sends to the target, in one round
    halving,   // ⌈log₂ n⌉ rounds; over all targets, these trees are Träff's circulant
    two_ways,  // round a ring, by the shorter way
    one_way,
    spanning,  // along a patch's spanning tree
  };

  Pattern(const Shape& shape, const Axis& axis, Cut cut);

  Kind kind() const { return kind_; }

  // Whether the root receives each part from a single other member, the relay, which differs from
  // part to part. Its link then carries the buffer once, however wide its group is.
  bool has_relay() const { return has_relay_; }

  // The same for every group of the axis, so that all ranks have the same stages.
  int rounds() const { return rounds_; }

  Branch branch(const GroupPlace& place) const;

 private:
  Branch without_relay(const GroupPlace& place) const;
  Branch through_relay(const GroupPlace& place) const;

  const SpanningTree& patch_;
  Kind kind_;
  bool has_relay_;
  int rounds_;
};

}  // namespace convoke::axes
