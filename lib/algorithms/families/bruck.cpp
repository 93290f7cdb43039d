// Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All Communications in
// Multiport Message-Passing Systems" (1997). Blocks go by their indices, so nothing is rotated.
#include <algorithm>
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// The paper's concatenation: each round doubles what a rank holds.
void allgather(Schedule& s, Position at) {
  std::vector<int> skips;
  for (int skip = 1; skip < at.size; skip *= 2) skips.push_back(skip);
  skips.push_back(at.size);
  allgather_by_skips(s, at, skips);
}

// The paper's index operation. held[i] must travel i ranks ahead, by one hop for each set bit of i.
Schedule alltoall(Position at) {
  Schedule s;
  std::vector<Range> held = input(0, at.size).starting_at(at.rank).one_by_one();
  for (int hop = 1; hop < at.size; hop *= 2) {
    std::vector<int> moving;
    Blocks leaving;
    for (int i = hop; i < at.size; i = (i + 1) | hop) {
      moving.push_back(i);
      leaving += held[i];
    }
    s.send(leaving, at.ahead(hop));
    s.next_stage();
    const Blocks arriving = s.scratch(input(0, leaving.count()));
    s.receive(arriving, at.behind(hop));
    for (int nth = 0; const Range& block : arriving.one_by_one()) held[moving[nth++]] = block;
  }

  // In place, an earlier write could replace a block that has not left yet.
  Blocks arrived;
  Blocks places;
  for (int i = 0; i < at.size; ++i) {
    arrived += held[i];
    places += output(at.behind(i));
  }
  s.copy(places, arrived);
  return s;
}

Work alltoall_work(int size) {
  const int64_t rounds = ceil_log2(size);
  int64_t hops = 0;  // the bits that are set in 0 to size - 1
  for (int64_t hop = 1; hop < size; hop *= 2) {
    hops += size / (2 * hop) * hop + std::max<int64_t>(size % (2 * hop) - hop, 0);
  }
  return {.rounds = rounds,
          .exchanges = rounds,
          .sent = hops,
          .received = hops,
          .staged = hops,
          .tiles_held = size / 2 * rounds * (rounds + 1) / 2 + 1};
}

}  // namespace

std::span<const Algorithm> bruck_family() {
  constexpr std::string_view kName = "bruck";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allgather, allgather_by<allgather>, true, allgather_by_skips_work},
      {kName, Operation::allgatherv, allgather_by<allgather>, true, allgather_by_skips_work},
      {kName, Operation::alltoall, alltoall, true, alltoall_work},
  });
  return kFamily;
}

}  // namespace convoke
