// How the algorithms chosen for one host grow with its ranks, by counting what their schedules
// send. A small message is one cache line.
#include "layouts.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;

constexpr uint64_t kSmallCall = 8;
constexpr uint64_t kLargeCall = 256 << 20;

std::vector<int> each_alone(int size) { return hosts(size, 1).host_of_rank; }

Messages chosen(const Layout& layout, Operation operation, uint64_t bytes) {
  const DecisionTable table(layout, "");
  return {table.choose(operation, bytes, false), table.shape()};
}

TEST_CASE("in a small call, no rank of 128 moves more than a few dozen cache lines") {
  const int nodes = GENERATE(1, 2, 4, 8);
  std::mt19937 random(nodes);
  const Layout layout = shuffled(in_numa_nodes(hosts(1, 128), 128 / nodes), random);
  for (const Operation operation : {barrier, allreduce, broadcast, reduce}) {
    const Messages messages = chosen(layout, operation, kSmallCall);
    CAPTURE(nodes, name_of(operation));
    // All reading all would be 127 for each rank, and 16,256 in all.
    CHECK(messages.most_crossing(each_alone(128)) <= 24);
    CHECK(messages.ends.size() <= 128 * 7);
    CHECK(messages.rounds <= 14);
  }
}

TEST_CASE("in a large call, a rank reads no more as ranks are added") {
  const int size = GENERATE(16, 32, 64, 128);
  const int nodes = GENERATE(1, 4);
  const Layout layout = in_numa_nodes(hosts(1, size), size / nodes);
  CAPTURE(size, nodes);
  const Messages all = chosen(layout, allreduce, kLargeCall);
  CHECK(all.most_crossing(each_alone(size)) < 2 * all.parts);
  for (const Operation operation : {reduce_scatter, allgather}) {
    CHECK(chosen(layout, operation, kLargeCall).most_crossing(each_alone(size)) == size - 1);
  }
}

TEST_CASE("in a large call of 128 ranks, a block enters a NUMA node once") {
  const int nodes = GENERATE(2, 4, 8);
  std::mt19937 random(nodes);
  const Layout layout = shuffled(in_numa_nodes(hosts(1, 128), 128 / nodes), random);
  const auto crossing = [&](const Messages& messages) {
    return messages.most_crossing(layout.numa_node_of_rank);
  };
  CAPTURE(nodes);
  const Messages all = chosen(layout, allreduce, kLargeCall);
  CHECK(crossing(all) * nodes == 2 * (nodes - 1) * all.parts);
  CHECK(crossing({*find_algorithm(allreduce, "two_shot"), Shape(layout)}) ==
        128 / nodes * crossing(all));
  for (const Operation operation : {reduce_scatter, allgather}) {
    CHECK(crossing(chosen(layout, operation, kLargeCall)) == 128 - 128 / nodes);
  }
  for (const Operation operation : {broadcast, reduce}) {
    const Messages rooted = chosen(layout, operation, kLargeCall);
    CAPTURE(name_of(operation));
    const auto crosses = [&](std::pair<int, int> ends) {
      return layout.numa_node_of_rank[ends.first] != layout.numa_node_of_rank[ends.second];
    };
    CHECK(std::ranges::count_if(rooted.ends, crosses) == (nodes - 1) * rooted.parts);
  }
}

TEST_CASE("NUMA nodes change nothing for up to eight ranks") {
  for (int size = 2; size <= 8; ++size) {
    const DecisionTable plain(hosts(1, size), "");
    const DecisionTable divided(in_numa_nodes(hosts(1, size), size / 2), "");
    for (size_t index = 0; index < kScheduledOperations; ++index) {
      for (uint64_t bytes = 1; bytes <= kLargeCall; bytes *= 4) {
        const auto operation = static_cast<Operation>(index);
        REQUIRE(&plain.choose(operation, bytes, false) == &divided.choose(operation, bytes, false));
      }
    }
  }
}

}  // namespace
}  // namespace convoke::test
