#include "algorithms/axes/patterns.hpp"

#include <utility>

#include "algorithms/work.hpp"

namespace convoke::axes {
namespace {

using enum Pattern::Kind;

// In a wider group, a leader collects sooner through a tree than from each member in turn.
constexpr int kWidestStar = 16;

// Up to this, halving saves no time, and its unequal flows fill a link less well under BBR.
constexpr int kWidestNetworkStar = 4;

// The next three functions number each node by its distance from the target.
Branch in_star(int width, int node) {
  if (node != 0) return {Hop{0, 0}};
  Branch branch;
  for (int child = 1; child < width; ++child) branch.children.push_back({child, 0});
  return branch;
}

// In each round, the further half of the nodes that are left pass theirs to the nearer half.
Branch by_halving(int width, int node) {
  Branch branch;
  for (int left = width, round = 0; left > 1 && !branch.parent; ++round) {
    const int skip = (left + 1) / 2;
    if (node >= skip) branch.parent = {node - skip, round};
    if (node + skip < left) branch.children.push_back({node + skip, round});
    left = skip;
  }
  return branch;
}

// Nodes 1 to `reach` form a chain to the target, and the rest form one from the other side.
Branch in_ring(int width, int node, int reach) {
  Branch branch;
  if (node > 0 && node <= reach) branch.parent = {node - 1, reach - node};
  if (node > reach) branch.parent = {(node + 1) % width, reach - (width - node)};
  if (node < reach) branch.children.push_back({node + 1, reach - (node + 1)});
  if (const int before = (node + width - 1) % width; before > reach) {
    branch.children.push_back({before, reach - (width - before)});
  }
  return branch;
}

// The route to `target` along the tree. Rounds count back from twice the tree's height, which is
// the longest that a route can be.
Branch along(const SpanningTree& tree, int node, int target) {
  int hops = 0;
  int below = target;  // the last node that the climb from the target left
  int near = node;
  for (int far = target; near != far; ++hops) {
    if (tree.nodes[far].depth > tree.nodes[near].depth) {
      below = std::exchange(far, tree.nodes[far].parent);
    } else {
      near = tree.nodes[near].parent;
    }
  }
  const int onward = near == node ? below : tree.nodes[node].parent;
  const int round = 2 * tree.height - hops;

  Branch branch;
  if (hops > 0) branch.parent = {onward, round};
  for (const int neighbour : tree.nodes[node].neighbours) {
    if (neighbour != onward) branch.children.push_back({neighbour, round - 1});
  }
  return branch;
}

Pattern::Kind kind_for(const Shape& shape, const Axis& axis, Cut cut) {
  if (axis.kind == Axis::Kind::patch) return spanning;
  if (axis.kind == Axis::Kind::ring) return cut == Cut::rooted ? one_way : two_ways;
  if (axis.kind == Axis::Kind::sites) return star;
  if (!shape.shares_memory(axis)) {
    return cut != Cut::whole && axis.widest <= kWidestNetworkStar ? star : halving;
  }
  const bool swamps_leader =
      cut == Cut::whole && axis.widest > kWidestStar && !shape.oversubscribed();
  return swamps_leader ? halving : star;
}

int rounds_of(Pattern::Kind kind, int width, const SpanningTree& patch) {
  if (kind == star) return 1;
  if (kind == halving) return ceil_log2(width);
  if (kind == spanning) return 2 * patch.height;
  return kind == one_way ? width - 1 : width / 2;
}

}  // namespace

Pattern::Pattern(const Shape& shape, const Axis& axis, Cut cut)
    : patch_(shape.patch()),
      kind_(kind_for(shape, axis, cut)),
      has_relay_(cut == Cut::rooted && !axis.is_on_torus() && axis.widest > 2),
      rounds_(has_relay_ ? rounds_of(kind_, axis.widest - 1, patch_) + 1
                         : rounds_of(kind_, axis.widest, patch_)) {}

Branch Pattern::branch(const GroupPlace& place) const {
  return has_relay_ && place.relay && place.width > 1 ? through_relay(place) : without_relay(place);
}

Branch Pattern::without_relay(const GroupPlace& place) const {
  if (kind_ == spanning) return along(patch_, place.position, place.target);

  const int direction = place.mirrored ? -1 : 1;
  const int node = (direction * (place.position - place.target) + place.width) % place.width;
  Branch branch = kind_ == star      ? in_star(place.width, node)
                  : kind_ == halving ? by_halving(place.width, node)
                                     : in_ring(place.width, node, rounds_);
  rename_peers(branch, [&](int peer) {
    return (place.target + direction * peer + place.width) % place.width;
  });
  return branch;
}

// The members other than the target form a group of their own, numbered from the one after the
// target. They bring the block to the relay, which passes it on in the last round.
Branch Pattern::through_relay(const GroupPlace& place) const {
  const int others = place.width - 1;
  const int relay = place.relay.value_or(0);
  const auto position_of = [&](int other) { return (place.target + 1 + other) % place.width; };
  if (place.position == place.target) return {.children = {{position_of(relay), rounds_ - 1}}};

  Branch branch =
      without_relay({others, (place.position + others - place.target) % place.width, relay});
  rename_peers(branch, position_of);
  if (!branch.parent) branch.parent = {place.target, rounds_ - 1};
  return branch;
}

}  // namespace convoke::axes
