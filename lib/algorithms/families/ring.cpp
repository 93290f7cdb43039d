// Patarasuk and Yuan, "Bandwidth Optimal All-reduce Algorithms for Clusters of Workstations"
// (2009). Each rank sends only to the next, in p − 1 rounds a phase.
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// Each block travels once around the ring, gathering one contribution a hop.
void reduce_scatter(Schedule& s, Position at, const Blocks& result) {
  Operands sources{input(at.rank)};
  Blocks partial = input(at.behind(1));
  for (int hop = 2; hop <= at.size; ++hop) {
    s.send(partial, at.ahead(1));
    s.next_stage();
    sources = {from(at.behind(1)), input(at.behind(hop))};
    if (hop == at.size) break;
    partial = s.scratch(at.behind(hop));
    s.reduce(partial, sources);
  }
  s.finish(result, sources);
}

// Each rank passes on the block that it has just received.
void allgather(Schedule& s, Position at) {
  for (int hop = 1; hop < at.size; ++hop) {
    s.send(output(at.behind(hop - 1)), at.ahead(1));
    s.next_stage();
    s.receive(output(at.behind(hop)), at.behind(1));
  }
}

Work allgather_work(int size) {
  const int hops = size - 1;
  return {.rounds = hops, .exchanges = hops, .sent = hops, .received = hops};
}

Work reduce_scatter_work(int size) {
  Work work = allgather_work(size);
  work.staged = size - 2;
  work.tiles_held = 2 * size;
  return work;
}

}  // namespace

std::span<const Algorithm> ring_family() {
  constexpr std::string_view kName = "ring";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allreduce, allreduce_by<reduce_scatter, allgather>, false,
       work_of<reduce_scatter_work, allgather_work>},
      {kName, Operation::reduce, reduce_by<reduce_scatter, direct_gather>, false,
       work_of<reduce_scatter_work, direct_gather_work>},
      {kName, Operation::reduce_scatter, reduce_scatter_by<reduce_scatter>, false,
       reduce_scatter_work},
      {kName, Operation::reduce_scatterv, reduce_scatter_by<reduce_scatter>, false,
       reduce_scatter_work},
      {kName, Operation::allgather, allgather_by<allgather>, true, allgather_work},
      {kName, Operation::allgatherv, allgather_by<allgather>, true, allgather_work},
  });
  return kFamily;
}

}  // namespace convoke
