// Phases that several families share, and the operations that are made of phases. A phase begins in
// the schedule's last stage, and adds as many stages on one rank as on any other.
#pragma once

#include <vector>

#include "algorithms/algorithm.hpp"

namespace convoke {

// Finishes the reduction of every rank's input(rank) in `result`.
using ReduceScatterPhase = void(Schedule& s, Position at, const Blocks& result);
// Brings each rank's output(rank) to all.
using AllgatherPhase = void(Schedule& s, Position at);
// Brings `mine`, from each rank but the root, to the root's output(rank).
using GatherPhase = void(Schedule& s, Position at, const Blocks& mine);
// Finishes the reduction of each of these ranks' `partial` in its output(0). Other ranks only wait.
using AllreducePhase = void(Schedule& s, std::span<const int> ranks, int rank, Blocks partial);

// one_shot.cpp
// A block of each rank below `end`, in rank order.
Operands contributions(Position at, int block, int end);
AllreducePhase direct_allreduce;
ReduceScatterPhase direct_reduce_scatter;
AllgatherPhase direct_allgather;
GatherPhase direct_gather;
Work direct_allreduce_work(int size);
Work direct_reduce_scatter_work(int size);
Work direct_allgather_work(int size);
Work direct_gather_work(int size);

// binomial.cpp
GatherPhase binomial_gather;
Work binomial_gather_work(int size);
// Brings the root's input(rank) to each other rank's output(rank). The blocks that a rank passes on
// go through its output too if `keep` is set, and otherwise through scratch.
void binomial_scatter(Schedule& s, Position at, bool keep);
// Whether that scatter takes a block through a rank.
bool binomial_scatter_visits(Position at, int block);

// circulant.cpp
// 1, ..., ⌈size / 4⌉, ⌈size / 2⌉, size.
std::vector<int> halving_skips(int size);
// An allgather in which a rank holds skips[k] blocks after k rounds. Skips rise from 1 to the size,
// and at most double. A rank is not sent the blocks that `has` says it began with.
void allgather_by_skips(Schedule& s, Position at, const std::vector<int>& skips,
                        bool (*has)(Position at, int block) = nullptr);
Work allgather_by_skips_work(int size);

// recursive_doubling.cpp
AllreducePhase doubling_allreduce;
Work doubling_allreduce_work(int size);

template <ReduceScatterPhase reduce_scatter>
Schedule reduce_scatter_by(Position at) {
  Schedule s;
  reduce_scatter(s, at, output(at.rank));
  return s;
}

template <AllgatherPhase allgather>
Schedule allgather_by(Position at) {
  Schedule s;
  s.copy(output(at.rank), input(at.rank));
  allgather(s, at);
  return s;
}

template <GatherPhase gather>
Schedule gather_by(Position at) {
  Schedule s;
  if (at.is_root()) s.copy(output(at.rank), input(at.rank));
  gather(s, at, input(at.rank));
  return s;
}

// These two follow Rabenseifner, "Optimization of Collective Reduction Operations" (2004). One rank
// reduces each part, so all get the same bits.
template <ReduceScatterPhase reduce_scatter, AllgatherPhase allgather>
Schedule allreduce_by(Position at) {
  Schedule s(at.size);
  reduce_scatter(s, at, output(at.rank));
  allgather(s, at);
  return s;
}

template <ReduceScatterPhase reduce_scatter, GatherPhase gather>
Schedule reduce_by(Position at) {
  Schedule s(at.size);
  const Blocks mine = at.is_root() ? output(at.rank) : s.scratch(at.rank);
  reduce_scatter(s, at, mine);
  gather(s, at, mine);
  return s;
}

// The work of two phases over a part for each rank. A reduce holds its part between them.
template <Work first(int), Work second(int)>
Work work_of(int size) {
  Work work = in_phases(size, first(size), second(size));
  work.tiles_held += ceil_log2(size) + 2;
  return work;
}

}  // namespace convoke
