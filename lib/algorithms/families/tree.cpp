// A binary tree, numbered like a heap, with a stage for each level. The executor's tiles make it
// the pipelined tree of Pješivac-Grbović et al., "Performance Analysis of MPI Collective
// Operations" (2007): however many ranks there are, none moves the buffer more than three times.
#include <array>

#include "algorithms/algorithm.hpp"

namespace convoke {
namespace {

int depth(Position at) { return floor_log2(at.node() + 1); }
int parent(Position at) { return at.rank_of((at.node() - 1) / 2); }

std::vector<int> children(Position at) {
  std::vector<int> ranks;
  for (const int node : {2 * at.node() + 1, 2 * at.node() + 2}) {
    if (node < at.size) ranks.push_back(at.rank_of(node));
  }
  return ranks;
}

void wait_stages(Schedule& s, int stages) {
  for (int stage = 0; stage < stages; ++stage) s.next_stage();
}

Schedule broadcast(Position at) {
  Schedule s;
  wait_stages(s, depth(at));
  if (!at.is_root()) s.receive(output(0), parent(at));
  s.send(at.is_root() ? input(0) : output(0), children(at));
  wait_stages(s, floor_log2(at.size) - depth(at));
  return s;
}

Schedule reduce(Position at) {
  Operands sources{input(0)};
  for (const int child : children(at)) sources.push_back(from(child));

  Schedule s;
  wait_stages(s, floor_log2(at.size) - depth(at));
  if (at.is_root()) {
    s.finish(output(0), sources);
  } else if (sources.size() == 1) {
    s.send(input(0), parent(at));
  } else {
    const Blocks partial = s.scratch(0);
    s.reduce(partial, sources);
    s.send(partial, parent(at));
  }
  wait_stages(s, depth(at));
  return s;
}

Work broadcast_work(int size) {
  const int levels = floor_log2(size);
  return {.rounds = levels,
          .exchanges = 2 * levels,
          .sent = 2,
          .repeated = 1,
          .received = 1,
          .filling = 2 * levels};
}

Work reduce_work(int size) {
  const int levels = floor_log2(size);
  return {.rounds = levels,
          .exchanges = 2 * levels,
          .sent = 1,
          .received = 2,
          .staged = 1,
          .filling = 2 * levels,
          .tiles_held = 4};
}

}  // namespace

std::span<const Algorithm> tree_family() {
  constexpr std::string_view kName = "tree";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::broadcast, broadcast, true, broadcast_work},
      {kName, Operation::reduce, reduce, false, reduce_work},
  });
  return kFamily;
}

}  // namespace convoke
