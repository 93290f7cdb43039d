#include "algorithms/shape.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace convoke {
namespace {

using Kind = Axis::Kind;

// So few ranks cannot fill the links between NUMA nodes, and a tier would only add a copy.
constexpr int kMostRanksWithoutNumaTier = 8;

// What tells an axis's members apart, for each rank.
struct Level {
  Kind kind;
  std::vector<int> key;
};

std::vector<int> count_up_to(int end) {
  std::vector<int> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<int> distinct(std::vector<int> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

// Compares two ranks by their keys, the outermost first.
int compare(std::span<const Level> levels, int a, int b) {
  for (size_t k = levels.size(); k-- > 0;) {
    if (const int order = levels[k].key[a] - levels[k].key[b]; order != 0) return order;
  }
  return 0;
}

Nest nest_of(std::span<const Level> levels, int size) {
  Nest nest{.rank_of_member = count_up_to(size), .member_of_rank = std::vector<int>(size)};
  std::ranges::sort(nest.rank_of_member, [&](int a, int b) { return compare(levels, a, b) < 0; });

  struct Member {
    int first_rank;
    int ranks;
    int hosts;
  };
  std::vector<Member> members;
  for (const int rank : nest.rank_of_member) {
    nest.member_of_rank[rank] = static_cast<int>(members.size());
    members.push_back({rank, 1, 1});
  }

  for (; !levels.empty(); levels = levels.subspan(1)) {
    Axis axis{
        .kind = levels.front().kind, .narrowest = size, .fewest_ranks = size, .fewest_hosts = size};
    std::vector<Member> groups;
    for (const Member& member : members) {
      if (groups.empty() ||
          compare(levels.subspan(1), groups.back().first_rank, member.first_rank) != 0) {
        groups.push_back({member.first_rank, 0, 0});
        axis.first_member.push_back(axis.members());
      }
      groups.back().ranks += member.ranks;
      groups.back().hosts = axis.is_inside_host() ? 1 : groups.back().hosts + member.hosts;
      axis.group_of.push_back(static_cast<int>(groups.size()) - 1);
      axis.most_ranks = std::max(axis.most_ranks, member.ranks);
      axis.fewest_ranks = std::min(axis.fewest_ranks, member.ranks);
      axis.fewest_hosts = std::min(axis.fewest_hosts, member.hosts);
    }
    axis.first_member.push_back(axis.members());
    for (int group = 0; group < std::ssize(groups); ++group) {
      axis.widest = std::max(axis.widest, axis.width(group));
      axis.narrowest = std::min(axis.narrowest, axis.width(group));
    }
    if (axis.widest > 1) nest.axes.push_back(std::move(axis));
    members = std::move(groups);
  }
  return nest;
}

bool numa_nodes_matter(const Layout& layout) {
  if (layout.numa_node_of_rank.empty() || !layout.shared_memory) return false;
  std::vector<int> ranks(layout.size());
  for (const int host : layout.host_of_rank) ++ranks[host];
  return std::ranges::max(ranks) > kMostRanksWithoutNumaTier;
}

// The torus's axes along which the ranks' hosts differ, if those hosts fill whole rings. Otherwise
// none.
std::vector<Level> whole_rings(const Layout& layout, size_t places) {
  std::vector<Level> rings;
  std::vector<int> rest = layout.torus_place_of_rank;
  size_t volume = 1;
  for (size_t k = layout.torus_shape.size(); k-- > 0;) {
    const int length = layout.torus_shape[k];
    Level ring{Kind::ring};
    for (int& place : rest) {
      ring.key.push_back(place % length);
      place /= length;
    }
    if (std::ranges::min(ring.key) == std::ranges::max(ring.key)) continue;
    volume *= length;
    rings.push_back(std::move(ring));
  }
  return volume == places ? rings : std::vector<Level>();
}

std::vector<int> neighbours_of(int place, std::span<const int> shape) {
  std::vector<int> neighbours;
  int stride = 1;
  for (size_t k = shape.size(); k-- > 0; stride *= shape[k]) {
    const int length = shape[k];
    const int coordinate = place / stride % length;
    for (const int step : {1, length - 1}) {
      neighbours.push_back(place + ((coordinate + step) % length - coordinate) * stride);
    }
  }
  return neighbours;
}

// Breadth first. The tree has no nodes if the places are not connected.
SpanningTree span_places(const std::vector<int>& places, std::span<const int> shape) {
  SpanningTree tree{std::vector<SpanningTree::Node>(places.size())};
  std::vector<int> reached{0};
  for (size_t next = 0; next < reached.size(); ++next) {
    const int parent = reached[next];
    for (const int place : neighbours_of(places[parent], shape)) {
      const auto found = std::ranges::lower_bound(places, place);
      if (found == places.end() || *found != place) continue;
      const int child = static_cast<int>(found - places.begin());
      if (child == 0 || tree.nodes[child].depth > 0) continue;
      tree.height = tree.nodes[parent].depth + 1;
      tree.nodes[child] = {tree.height, parent, {parent}};
      tree.nodes[parent].neighbours.push_back(child);
      reached.push_back(child);
    }
  }
  return reached.size() == places.size() ? tree : SpanningTree();
}

}  // namespace

Shape::Shape(const Layout& layout)
    : shared_memory_(layout.shared_memory), oversubscribed_(layout.oversubscribed()) {
  std::vector<Level> levels{{Kind::ranks, count_up_to(layout.size())}};
  if (numa_nodes_matter(layout)) levels.push_back({Kind::numa_nodes, layout.numa_node_of_rank});
  levels.push_back({Kind::hosts, layout.host_of_rank});

  if (const std::vector<int> places = distinct(layout.torus_place_of_rank); places.size() > 1) {
    const std::vector<Level> rings = whole_rings(layout, places.size());
    levels.insert(levels.end(), rings.begin(), rings.end());
    while (nests_.size() < rings.size()) {
      nests_.push_back(nest_of(levels, layout.size()));
      const auto first_ring = levels.end() - std::ssize(rings);
      std::rotate(first_ring, first_ring + 1, levels.end());
    }
    if (!rings.empty()) return;
    patch_ = span_places(places, layout.torus_shape);
  }

  if (!patch_.nodes.empty()) {
    levels.push_back({Kind::patch, layout.torus_place_of_rank});
  } else if (!layout.rack_of_rank.empty()) {
    levels.push_back({Kind::racks, layout.rack_of_rank});
  }
  if (!layout.site_of_rank.empty()) levels.push_back({Kind::sites, layout.site_of_rank});
  nests_.push_back(nest_of(levels, layout.size()));
}

Shape Shape::flat(int size) { return Shape({.host_of_rank = count_up_to(size)}); }

}  // namespace convoke
