// Hensgen, Finkel and Manber, "Two Algorithms for Barrier Synchronization" (1988).
#include <array>

#include "algorithms/algorithm.hpp"

namespace convoke {
namespace {

// After the round of distance d, a rank has heard from itself and the 2d - 1 ranks behind it.
Schedule barrier(Position at) {
  Schedule s;
  for (int distance = 1; distance < at.size; distance *= 2) {
    s.send(input(0), at.ahead(distance));
    s.next_stage();
    s.receive(output(0), at.behind(distance));
  }
  return s;
}

Work barrier_work(int size) {
  const int rounds = ceil_log2(size);
  return {.rounds = rounds, .exchanges = rounds, .sent = rounds, .received = rounds};
}

}  // namespace

std::span<const Algorithm> dissemination_family() {
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {"dissemination", Operation::barrier, barrier, true, barrier_work},
  });
  return kFamily;
}

}  // namespace convoke
