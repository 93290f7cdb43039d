// Binomial trees, as in Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication
// Operations in MPICH" (2005). The round of distance d joins each node that is a multiple of 2d to
// its child, d further on, whose subtree is the d nodes that begin with itself.
#include <algorithm>
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// A rank's part in one round.
struct Edge {
  bool is_parent = false;
  bool is_child = false;
  int peer = 0;
  Blocks subtree;  // the outputs of the child's ranks
};

Edge edge_at(Position at, int distance) {
  const int child = at.node() | distance;
  if (at.node() % distance != 0 || child >= at.size) return {};
  const Blocks by_node = output(0, at.size).starting_at(at.root);
  return {.is_parent = at.node() != child,
          .is_child = at.node() == child,
          .peer = at.rank_of(at.node() ^ distance),
          .subtree = by_node.part(child, std::min(distance, at.size - child))};
}

std::vector<Edge> upwards(Position at) {
  std::vector<Edge> edges;
  for (int distance = 1; distance < at.size; distance *= 2) edges.push_back(edge_at(at, distance));
  return edges;
}

std::vector<Edge> downwards(Position at) {
  std::vector<Edge> edges = upwards(at);
  std::reverse(edges.begin(), edges.end());
  return edges;
}

void reduce_up(Schedule& s, Position at) {
  const std::vector<Edge> edges = upwards(at);
  Blocks partial = input(0);
  for (const Edge& edge : edges) {
    if (edge.is_child) s.send(partial, edge.peer);
    s.next_stage();
    if (!edge.is_parent) continue;
    const Operands sources{partial, from(edge.peer)};
    if (&edge == &edges.back()) {
      s.finish(output(0), sources);
    } else {
      if (partial == input(0)) partial = s.scratch(0);
      s.reduce(partial, sources);
    }
  }
  if (at.size == 1) s.finish(output(0), {partial});
}

// Each child receives into output(0), and each parent sends `block`.
void pass_down(Schedule& s, Position at, const Blocks& block) {
  for (const Edge& edge : downwards(at)) {
    if (edge.is_parent) s.send(block, edge.peer);
    s.next_stage();
    if (edge.is_child) s.receive(output(0), edge.peer);
  }
}

Schedule barrier(Position at) {
  Schedule s;
  for (const Edge& edge : upwards(at)) {
    if (edge.is_child) s.send(input(0), edge.peer);
    s.next_stage();
    if (edge.is_parent) s.receive(output(0), edge.peer);
  }
  pass_down(s, at, input(0));
  return s;
}

Schedule broadcast(Position at) {
  Schedule s;
  pass_down(s, at, at.is_root() ? input(0) : output(0));
  return s;
}

Schedule reduce(Position at) {
  Schedule s;
  reduce_up(s, at);
  return s;
}

Schedule allreduce(Position at) {
  Schedule s;
  reduce_up(s, at);
  pass_down(s, at, output(0));
  return s;
}

Schedule scatter(Position at) {
  Schedule s;
  binomial_scatter(s, at, /*keep=*/false);
  if (at.is_root()) s.copy(output(at.rank), input(at.rank));
  return s;
}

Work broadcast_work(int size) {
  const int rounds = ceil_log2(size);
  return {.rounds = rounds, .exchanges = rounds, .sent = rounds, .received = 1};
}

Work reduce_work(int size) {
  const int rounds = ceil_log2(size);
  return {.rounds = rounds,
          .exchanges = rounds,
          .sent = 1,
          .received = rounds,
          .staged = rounds - 1,
          .tiles_held = rounds + 2};
}

Work allreduce_work(int size) { return in_phases(1, reduce_work(size), broadcast_work(size)); }

Work scatter_work(int size) {
  Work work = binomial_gather_work(size);
  std::swap(work.sent, work.received);
  return work;
}

}  // namespace

void binomial_gather(Schedule& s, Position at, const Blocks& mine) {
  Blocks held = mine;  // this rank's subtree, in order
  for (const Edge& edge : upwards(at)) {
    if (edge.is_child) s.send(held, edge.peer);
    s.next_stage();
    if (!edge.is_parent) continue;
    const Blocks theirs = at.is_root() ? edge.subtree : s.scratch(edge.subtree);
    s.receive(theirs, edge.peer);
    held += theirs;
  }
}

// A parent passes on the far end of what it holds.
void binomial_scatter(Schedule& s, Position at, bool keep) {
  Blocks held = at.is_root() ? input(0, at.size).starting_at(at.root) : Blocks();
  for (const Edge& edge : downwards(at)) {
    const int theirs = edge.subtree.count();
    if (edge.is_parent) {
      s.send(held.part(held.count() - theirs, theirs), edge.peer);
      held = held.part(0, held.count() - theirs);
    }
    s.next_stage();
    if (!edge.is_child) continue;
    // Each child's blocks have an area of their own, which is free once they have been passed on.
    held = keep ? edge.subtree : output(at.rank);
    while (held.count() < theirs) {
      held +=
          s.scratch(edge.subtree.part(held.count(), std::min(held.count(), theirs - held.count())));
    }
    s.receive(held, edge.peer);
  }
}

bool binomial_scatter_visits(Position at, int block) {
  const int lowest_bit = at.node() & -at.node();
  const int owner = Position{block, at.size, at.root}.node();
  return at.is_root() || (at.node() <= owner && owner < at.node() + lowest_bit);
}

Work binomial_gather_work(int size) {
  const int rounds = ceil_log2(size);
  return {.rounds = rounds,
          .exchanges = rounds,
          .sent = size / 2,
          .received = size - 1,
          .staged = size / 2 - 1,
          .tiles_held = 2 * size};
}

std::span<const Algorithm> binomial_family() {
  constexpr std::string_view kName = "binomial";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::barrier, barrier, true, allreduce_work},
      {kName, Operation::broadcast, broadcast, true, broadcast_work},
      {kName, Operation::allreduce, allreduce, false, allreduce_work},
      {kName, Operation::reduce, reduce, false, reduce_work},
      {kName, Operation::gather, gather_by<binomial_gather>, true, binomial_gather_work},
      {kName, Operation::scatter, scatter, true, scatter_work},
  });
  return kFamily;
}

}  // namespace convoke
