#include "algorithms/axes/forest.hpp"

#include <algorithm>
#include <climits>
#include <numeric>

#include "algorithms/work.hpp"
#include "base/hash.hpp"

namespace convoke::axes {
namespace {

// Cutting a buffer finer than this only evens out the work inside unequal hosts.
constexpr int kMostPartsPerRank = 8;

// On a network, a root needs a message for each part and often a connection too, so parts are few.
constexpr int kMostRootedParts = 64;

// For each axis, the member that contains `rank`.
std::vector<int> members_holding(const Nest& nest, int rank) {
  std::vector<int> members;
  int member = nest.member_of_rank[rank];
  for (const Axis& axis : nest.axes) {
    members.push_back(member);
    member = axis.group_of[member];
  }
  return members;
}

std::vector<int> address_of(const Nest& nest, int rank) {
  std::vector<int> digits = members_holding(nest, rank);
  for (size_t k = 0; k < digits.size(); ++k) digits[k] = nest.axes[k].position_of(digits[k]);
  return digits;
}

// The position that a digit picks in a group of `width` members.
int member_picked_by(int digit, int radix, int width) {
  return radix >= width ? digit % width : static_cast<int>(int64_t{digit} * width / radix);
}

// One block's tree.
class Tree {
 public:
  Tree(const Shape& shape, Cut cut, int orientation)
      : shape_(shape),
        nest_(shape.nests()[orientation % shape.nests().size()]),
        cut_(cut),
        orientation_(orientation),
        mirrored_(orientation / shape.nests().size() % 2 == 1),
        radices_(radices_of(shape, nest_, cut)),
        digits_(nest_.axes.size()) {}

  void address_to_rank(int rank) { digits_ = address_of(nest_, rank); }

  // The outermost digit varies fastest.
  void address_by_number(int number) {
    for (size_t k = digits_.size(); k-- > 0; number /= radices_[k])
      digits_[k] = number % radices_[k];
  }

  void root_at(int rank) { root_members_ = members_holding(nest_, rank); }

  // A rank goes on to the next axis only if it has no parent yet, and so is its group's target.
  Branch branch_of(int rank, size_t axes) const {
    Branch whole;
    int member = nest_.member_of_rank[rank];
    int first_round = 0;
    uint64_t tree = 0;
    for (size_t k = 0; k < axes && !whole.parent; ++k) {
      const Axis& axis = nest_.axes[k];
      const int group = axis.group_of[member];
      const Pattern pattern(shape_, axis, cut_);
      const Branch local = pattern.branch({.width = axis.width(group),
                                           .position = axis.position_of(member),
                                           .target = target_in(k, group),
                                           .relay = relay_in(k, group),
                                           .mirrored = mirrored_ && axis.is_on_torus()});
      tree = mix(mix(tree, digits_[k]), axis.is_on_torus() ? orientation_ : 0);
      const auto between_ranks = [&](Hop hop) {
        return Hop{rank_for(k, axis.first_member[group] + hop.peer), first_round + hop.round,
                   pattern.kind() == Pattern::Kind::halving ? 0 : tree};
      };
      for (const Hop child : local.children) whole.children.push_back(between_ranks(child));
      if (local.parent) whole.parent = between_ranks(*local.parent);
      first_round += pattern.rounds();
      member = group;
    }
    return whole;
  }

  // The rank that represents a member of axis k.
  int rank_for(size_t k, int member) const {
    while (k-- > 0) member = nest_.axes[k].first_member[member] + target_in(k, member);
    return nest_.rank_of_member[member];
  }

 private:
  bool holds_root(size_t k, int group) const {
    return !root_members_.empty() && nest_.axes[k].group_of[root_members_[k]] == group;
  }

  // All rings along an axis have the same target, so that the next axis joins neighbours.
  int target_in(size_t k, int group) const {
    const Axis& axis = nest_.axes[k];
    const bool follows_root =
        holds_root(k, group) || (!root_members_.empty() && axis.is_on_torus());
    return follows_root ? axis.position_of(root_members_[k])
                        : member_picked_by(digits_[k], radices_[k], axis.width(group));
  }

  std::optional<int> relay_in(size_t k, int group) const {
    const int others = nest_.axes[k].width(group) - 1;
    if (others == 0 || !holds_root(k, group)) return std::nullopt;
    return member_picked_by(digits_[k], radices_[k], others);
  }

  const Shape& shape_;
  const Nest& nest_;
  Cut cut_;
  int orientation_;
  bool mirrored_;
  std::vector<int> radices_;
  std::vector<int> digits_;
  std::vector<int> root_members_;
};

Tree tree_of_block(const Shape& shape, Position at, Cut cut, int block) {
  const int orientations = count_orientations(shape, cut);
  if (cut == Cut::by_rank) {
    // Neighbours along any axis get different orientations.
    const std::vector<int> digits = address_of(shape.nests().front(), block);
    Tree tree(shape, cut, std::reduce(digits.begin(), digits.end()) % orientations);
    tree.address_to_rank(block);
    return tree;
  }
  Tree tree(shape, cut, block % orientations);
  tree.address_by_number(block / orientations);
  if (cut != Cut::shared) tree.root_at(at.root);
  return tree;
}

int count_rounds(const Shape& shape, Cut cut, size_t axes) {
  int rounds = 0;
  for (size_t k = 0; k < axes; ++k) rounds += Pattern(shape, shape.axes()[k], cut).rounds();
  return rounds;
}

// Counts only along the first `climbed` axes.
int count_near_rounds(const Shape& shape, Cut cut, size_t climbed) {
  const std::vector<Axis>& axes = shape.axes();
  const size_t near =
      shape.spans_sites() ? axes.size() - 1 : std::ranges::count_if(axes, &Axis::is_inside_host);
  return count_rounds(shape, cut, std::min(near, climbed));
}

// The axes that cross a network divide kMostRootedParts between them: each gets an equal factor.
int most_relays_on_network(const Nest& nest) {
  const auto networks = std::ranges::count_if(
      nest.axes, [](const Axis& axis) { return !axis.is_inside_host() && axis.widest > 4; });
  return 1 << floor_log2(kMostRootedParts) / std::max<int>(networks, 1);
}

}  // namespace

std::vector<int> radices_of(const Shape& shape, const Nest& nest, Cut cut) {
  std::vector<int> radices(nest.axes.size());
  int room = cut == Cut::by_rank ? INT_MAX : kMostPartsPerRank * shape.size();
  const bool is_limited =
      cut == Cut::rooted && shape.spans_hosts() && shape.size() > kMostRootedParts;
  if (is_limited) room = std::min(room, kMostRootedParts);
  for (size_t k = radices.size(); k-- > 0;) {
    const Axis& axis = nest.axes[k];
    int radix = axis.widest;
    if (cut == Cut::rooted) {
      if (k + 1 == radices.size()) --radix;  // the last axis has one group, whose root is no relay
      if (is_limited) radix = std::min(radix, most_relays_on_network(nest));
      if (axis.is_on_torus()) radix = 1;
    }
    radices[k] = std::min(radix, room);
    if (cut != Cut::by_rank) room /= radices[k];
  }
  return radices;
}

// Going the other way round gives a different tree only if the ring is used one way, or is of even
// length, so that the opposite node is as near by either way.
int count_orientations(const Shape& shape, Cut cut) {
  const auto has_two_forms = [&](const Axis& axis) {
    return axis.kind == Axis::Kind::ring && axis.widest > 2 &&
           (cut == Cut::rooted || axis.widest % 2 == 0);
  };
  if (cut == Cut::whole) return 1;
  return static_cast<int>(shape.nests().size()) *
         (std::ranges::any_of(shape.axes(), has_two_forms) ? 2 : 1);
}

int count_blocks(const Shape& shape, Cut cut) {
  if (cut == Cut::whole) return 1;
  if (cut == Cut::by_rank) return shape.size();
  int blocks = count_orientations(shape, cut);
  for (const int radix : radices_of(shape, shape.nests().front(), cut)) blocks *= radix;
  return blocks;
}

Forest build_forest(const Shape& shape, Position at, Cut cut) {
  const size_t axes = shape.axes().size();
  Forest forest{.rounds = count_rounds(shape, cut, axes),
                .near_rounds = count_near_rounds(shape, cut, axes)};
  for (int block = 0, blocks = count_blocks(shape, cut); block < blocks; ++block) {
    forest.branches.push_back(tree_of_block(shape, at, cut, block).branch_of(at.rank, axes));
  }
  return forest;
}

Subtrees build_subtrees(const Shape& shape, int rank, size_t axes) {
  const Tree tree(shape, Cut::whole, 0);
  Subtrees subtrees{{{tree.branch_of(rank, axes)},
                     count_rounds(shape, Cut::whole, axes),
                     count_near_rounds(shape, Cut::whole, axes)}};
  const int tops = axes < shape.axes().size() ? shape.axes()[axes].members() : 1;
  for (int top = 0; top < tops; ++top) subtrees.leaders.push_back(tree.rank_for(axes, top));
  return subtrees;
}

}  // namespace convoke::axes
