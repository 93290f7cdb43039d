// Sanders and Träff, "The Hierarchical Factor Algorithm for All-to-All Communication" (2002). In
// each round the ranks pair off and swap one block, so in place needs no scratch.
#include <array>

#include "algorithms/algorithm.hpp"

namespace convoke {
namespace {

Schedule alltoall(Position at) {
  Schedule s;
  for (int round = 0; round < at.size; ++round) {
    const int partner = at.partner(round);
    if (partner != at.rank) s.send(input(partner), partner);
    s.next_stage();
    s.copy(output(partner), partner == at.rank ? Operand(input(partner)) : from(partner));
  }
  return s;
}

Work alltoall_work(int size) {
  return {.rounds = size, .exchanges = size - 1, .sent = size - 1, .received = size - 1};
}

}  // namespace

std::span<const Algorithm> pairwise_family() {
  constexpr std::string_view kName = "pairwise";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::alltoall, alltoall, true, alltoall_work},
      {kName, Operation::alltoallv, alltoall, true, alltoall_work},
  });
  return kFamily;
}

}  // namespace convoke
