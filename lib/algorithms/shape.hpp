// A layout as nested axes. Along each axis, members form groups, and those groups are the members
// of the next axis: ranks form NUMA nodes, which form hosts, which form racks and sites. On a
// torus, hosts form rings, which form planes.
#pragma once

#include <cstdint>
#include <vector>

#include "algorithms/layout.hpp"

namespace convoke {

struct Axis {
  // What the members are, and so what joins them.
  enum class Kind : uint8_t {
    ranks,
    numa_nodes,
    hosts,
    racks,
    sites,
    ring,   // an axis of a torus
    patch,  // hosts of a torus that are connected, but do not fill whole rings
  };

  bool is_inside_host() const { return kind == Kind::ranks || kind == Kind::numa_nodes; }
  bool is_on_torus() const { return kind == Kind::ring || kind == Kind::patch; }
  bool has_member_links() const {
    return kind == Kind::numa_nodes || kind == Kind::racks || kind == Kind::sites;
  }
  int members() const { return static_cast<int>(group_of.size()); }
  int width(int group) const { return first_member[group + 1] - first_member[group]; }
  int position_of(int member) const { return member - first_member[group_of[member]]; }

  Kind kind = Kind::ranks;
  std::vector<int> group_of;      // indexed by member
  std::vector<int> first_member;  // indexed by group, with the number of members as a last entry
  int widest = 1;                 // the most members in a group
  int narrowest = 1;
  int most_ranks = 1;  // in a member
  int fewest_ranks = 1;
  int fewest_hosts = 1;
};

// One nesting of the axes, with the ranks sorted so that each group's members are consecutive.
struct Nest {
  std::vector<int> rank_of_member;  // the first axis's members
  std::vector<int> member_of_rank;
  std::vector<Axis> axes;  // innermost first; each has a group of more than one
};

// Links that join a patch's members without a cycle.
struct SpanningTree {
  struct Node {
    int depth = 0;
    int parent = 0;
    std::vector<int> neighbours;
  };

  std::vector<Node> nodes;
  int height = 0;
};

class Shape {
 public:
  explicit Shape(const Layout& layout);

  // Ranks that have a host each.
  static Shape flat(int size);

  int size() const { return static_cast<int>(nests_.front().rank_of_member.size()); }

  // A torus has several nests, one for each ring that can come first. Other layouts have one.
  const std::vector<Nest>& nests() const { return nests_; }
  const std::vector<Axis>& axes() const { return nests_.front().axes; }
  const SpanningTree& patch() const { return patch_; }

  bool spans_sites() const { return !axes().empty() && axes().back().kind == Axis::Kind::sites; }
  bool spans_hosts() const { return !axes().empty() && !axes().back().is_inside_host(); }
  bool is_on_torus() const { return !axes().empty() && axes().back().is_on_torus(); }
  bool shares_memory(const Axis& axis) const { return shared_memory_ && axis.is_inside_host(); }
  bool oversubscribed() const { return oversubscribed_; }

 private:
  std::vector<Nest> nests_;
  SpanningTree patch_;
  bool shared_memory_;
  bool oversubscribed_;
};

}  // namespace convoke
