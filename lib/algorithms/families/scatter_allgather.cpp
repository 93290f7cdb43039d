// Barnett, Gupta, Payne, Shuler, van de Geijn and Watts, "Interprocessor Collective Communication
// Library (InterCom)" (1994). The root deals the buffer out, and the ranks put it together again.
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// A rank keeps the blocks that the scatter takes through it, so it receives each block only once.
Schedule broadcast(Position at) {
  Schedule s(at.size);
  binomial_scatter(s, at, /*keep=*/true);
  allgather_by_skips(s, at, halving_skips(at.size), binomial_scatter_visits);
  return s;
}

Work broadcast_work(int size) {
  const int rounds = 2 * ceil_log2(size);
  return {.rounds = rounds,
          .exchanges = rounds,
          .sent = 2 * (size - 1),
          .received = size,
          .parts = size};
}

}  // namespace

std::span<const Algorithm> scatter_allgather_family() {
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {"scatter_allgather", Operation::broadcast, broadcast, true, broadcast_work},
  });
  return kFamily;
}

}  // namespace convoke
