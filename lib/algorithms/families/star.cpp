// Rank 0 reduces for everyone. No algorithm has fewer messages or connections in all, which is what
// counts when ranks far outnumber CPUs.
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// `combine` takes the other ranks' messages on rank 0.
Schedule through_rank_0(Position at, void (*combine)(Schedule&, Position)) {
  Schedule s;
  if (at.rank != 0) s.send(input(0), 0);
  s.next_stage();
  if (at.rank == 0) {
    combine(s, at);
    s.send(output(0), at.others());
  }
  s.next_stage();
  if (at.rank != 0) s.receive(output(0), 0);
  return s;
}

Schedule barrier(Position at) {
  return through_rank_0(at, [](Schedule& s, Position hub) {
    for (const int peer : hub.others()) s.receive(output(0), peer);
  });
}

Schedule allreduce(Position at) {
  return through_rank_0(
      at, [](Schedule& s, Position hub) { s.finish(output(0), contributions(hub, 0, hub.size)); });
}

Work work(int size) {
  return {.rounds = 2,
          .exchanges = 2 * (size - 1),
          .sent = size - 1,
          .repeated = size - 2,
          .received = size - 1,
          .unshared = size - 1,
          .tiles_held = size - 1,
          .contended = size > 2,
          .one_busy_rank = true};
}

}  // namespace

std::span<const Algorithm> star_family() {
  constexpr std::string_view kName = "star";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::barrier, barrier, true, work},
      {kName, Operation::allreduce, allreduce, true, work},
  });
  return kFamily;
}

}  // namespace convoke
