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

  // A step that hears from several children needs the same blocks from each. So where a node can
  // have several in one round, only blocks that share their whole tree so far travel together.
  uint64_t tree = 0;
};

// One node's part in a tree. It hears from its children before it turns to its parent.
struct Branch {
  std::optional<Hop> parent;
  std::vector<Hop> children;  // in the order of their rounds
};

void rename_peers(Branch& branch, auto new_name) {
  if (branch.parent) branch.parent->peer = new_name(branch.parent->peer);
  for (Hop& child : branch.children) child.peer = new_name(child.peer);
}

// How a call's buffer is cut, and where its blocks are bound for.
enum class Cut : uint8_t {
  whole,    // one block, for the root or a leader: the fewest messages
  by_rank,  // a block for each rank
  shared,   // parts, dealt evenly along every axis
  rooted,   // parts that go by different ways, all to the root
};

// A member of a group, and the way of one block. Peers are positions in the group.
struct Seat {
  int width = 1;
  int position = 0;
  int target = 0;
  std::optional<int> relay;  // in the root's own groups: which of the other members it is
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

  // The root hears from a single relay, which differs from part to part. So its link carries the
  // buffer once, however wide its group is.
  bool has_relay() const { return has_relay_; }

  // In every group.
  int rounds() const { return rounds_; }

  Branch branch(const Seat& seat) const;

 private:
  Branch without_relay(const Seat& seat) const;
  Branch through_relay(const Seat& seat) const;

  const SpanningTree& patch_;
  Kind kind_;
  bool has_relay_;
  int rounds_;
};

}  // namespace convoke::axes
