// Every rank sends straight to whoever needs its data, in one round. No rank handles a block that
// is not its own to send or receive, so this is the form that gatherv and scatterv can use.
#include <algorithm>
#include <array>
#include <numeric>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

void receive_from_all(Schedule& s, Position at) {
  for (const int peer : at.others()) s.receive(output(peer), peer);
}

Schedule barrier(Position at) {
  Schedule s;
  s.send(input(0), at.others());
  s.next_stage();
  for (const int peer : at.others()) s.receive(output(0), peer);
  return s;
}

Schedule broadcast(Position at) {
  Schedule s;
  if (at.is_root()) s.send(input(0), at.others());
  s.next_stage();
  if (!at.is_root()) s.receive(output(0), at.root);
  return s;
}

Schedule allreduce(Position at) {
  Schedule s;
  direct_allreduce(s, at.everyone(), at.rank, input(0));
  return s;
}

Schedule reduce(Position at) {
  Schedule s;
  if (!at.is_root()) s.send(input(0), at.root);
  s.next_stage();
  if (at.is_root()) s.finish(output(0), contributions(at, 0, at.size));
  return s;
}

Schedule scan(Position at) {
  std::vector<int> later_ranks(at.size - at.rank - 1);
  std::iota(later_ranks.begin(), later_ranks.end(), at.rank + 1);

  Schedule s;
  s.send(input(0), later_ranks);
  s.next_stage();
  s.finish(output(0), contributions(at, 0, at.rank + 1));
  return s;
}

// A rank copies its own block while its messages travel, here and below.
Schedule allgather(Position at) {
  Schedule s;
  s.send(input(at.rank), at.others());
  s.copy(output(at.rank), input(at.rank));
  s.next_stage();
  receive_from_all(s, at);
  return s;
}

Schedule scatter(Position at) {
  Schedule s;
  if (at.is_root()) {
    for (const int peer : at.others()) s.send(input(peer), peer);
    s.copy(output(at.rank), input(at.rank));
  }
  s.next_stage();
  if (!at.is_root()) s.receive(output(at.rank), at.root);
  return s;
}

Schedule alltoall(Position at) {
  Schedule s;
  for (const int peer : at.others()) s.send(input(peer), peer);
  s.copy(output(at.rank), input(at.rank));
  s.next_stage();
  // In place, each receive waits for the peer to take the block that it replaces. So two ranks must
  // receive from each other in the same round, or they could deadlock.
  for (int round = 0; round < at.size; ++round) {
    const int peer = at.partner(round);
    if (peer != at.rank) s.receive(output(peer), peer);
  }
  return s;
}

Work one_round(int size, int sent, int repeated, int received) {
  return {.rounds = 1,
          .exchanges = size - 1,
          .sent = sent,
          .repeated = repeated,
          .received = received,
          .contended = size > 4,  // up to three flows share a link without loss
          .one_busy_rank = sent == 1 || received == 1};
}

Work reducing(Work work) {
  work.tiles_held = work.received;
  return work;
}

Work broadcast_work(int size) { return one_round(size, size - 1, size - 2, 1); }
Work scan_work(int size) { return reducing(direct_allgather_work(size)); }
Work reduce_work(int size) { return reducing(direct_gather_work(size)); }
Work scatter_work(int size) { return one_round(size, size - 1, 0, 1); }
Work alltoall_work(int size) { return one_round(size, size - 1, 0, size - 1); }

}  // namespace

Operands contributions(Position at, int block, int end) {
  Operands sources;
  sources.reserve(end);
  for (int rank = 0; rank < end; ++rank)
    sources.push_back(rank == at.rank ? Operand(input(block)) : from(rank));
  return sources;
}

void direct_allreduce(Schedule& s, std::span<const int> ranks, int rank, Blocks partial) {
  const auto own = std::ranges::find(ranks, rank);
  if (own == ranks.end()) return s.next_stage();
  std::vector<int> others(own + 1, ranks.end());
  others.insert(others.end(), ranks.begin(), own);
  s.send(partial, others);
  s.next_stage();
  Operands sources;
  for (const int peer : ranks) sources.push_back(from(peer));
  sources[own - ranks.begin()] = std::move(partial);
  s.finish(output(0), sources);
}

void direct_reduce_scatter(Schedule& s, Position at, const Blocks& result) {
  for (const int peer : at.others()) s.send(input(peer), peer);
  s.next_stage();
  s.finish(result, contributions(at, at.rank, at.size));
}

void direct_allgather(Schedule& s, Position at) {
  s.send(output(at.rank), at.others());
  s.next_stage();
  receive_from_all(s, at);
}

void direct_gather(Schedule& s, Position at, const Blocks& mine) {
  if (!at.is_root()) s.send(mine, at.root);
  s.next_stage();
  if (at.is_root()) receive_from_all(s, at);
}

Work direct_allreduce_work(int size) {
  Work work = scan_work(size);
  work.unshared = work.received;
  return work;
}

Work direct_reduce_scatter_work(int size) { return reducing(alltoall_work(size)); }
Work direct_allgather_work(int size) { return one_round(size, size - 1, size - 2, size - 1); }
Work direct_gather_work(int size) { return one_round(size, 1, 0, size - 1); }

std::span<const Algorithm> one_shot_family() {
  constexpr std::string_view kName = "one_shot";
  constexpr auto reduce_scatter = reduce_scatter_by<direct_reduce_scatter>;
  constexpr auto gather = gather_by<direct_gather>;
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::barrier, barrier, true, direct_allgather_work},
      {kName, Operation::broadcast, broadcast, true, broadcast_work},
      {kName, Operation::allreduce, allreduce, true, direct_allreduce_work},
      {kName, Operation::reduce, reduce, true, reduce_work},
      {kName, Operation::scan, scan, true, scan_work},
      {kName, Operation::reduce_scatter, reduce_scatter, true, direct_reduce_scatter_work},
      {kName, Operation::reduce_scatterv, reduce_scatter, true, direct_reduce_scatter_work},
      {kName, Operation::allgather, allgather, true, direct_allgather_work},
      {kName, Operation::allgatherv, allgather, true, direct_allgather_work},
      {kName, Operation::gather, gather, true, direct_gather_work},
      {kName, Operation::gatherv, gather, true, direct_gather_work},
      {kName, Operation::scatter, scatter, true, scatter_work},
      {kName, Operation::scatterv, scatter, true, scatter_work},
      {kName, Operation::alltoall, alltoall, true, alltoall_work},
      {kName, Operation::alltoallv, alltoall, true, alltoall_work},
  });
  return kFamily;
}

}  // namespace convoke
