// What the chosen algorithms ask of a rank in jobs of thousands, by count.
#include "executor/plan.hpp"
#include "layouts.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;

constexpr size_t kGiB = size_t{1} << 30;

// The root, and a rank far from it.
std::vector<int> some_ranks(const Layout& layout) {
  if (!soaking()) return {0, layout.size() - 2};
  return {0, 1, 8, layout.size() / 3, layout.size() / 2, layout.size() - 2, layout.size() - 1};
}

struct Chosen {
  Chosen(const DecisionTable& table, int rank, Operation operation, size_t count_bytes)
      : algorithm(table.choose(operation, count_bytes, false)),
        tiling(table.model().tiling(algorithm)),
        schedule(algorithm.schedule({rank, table.shape().size(), 0, &table.shape()})),
        sent(count_sent(schedule, tiling, count_bytes)) {}

  const Algorithm& algorithm;
  Tiling tiling;
  Schedule schedule;
  Sent sent;
};

TEST_CASE("a small call's messages and steps grow with the logarithm of the ranks") {
  const Layout layout = GENERATE(hosts(8192, 8), hosts(65536, 1), hosts(1000, 3),
                                 in_racks(hosts(512, 8), 32), hosts(64, 1));
  const DecisionTable table(layout, "");
  const size_t rounds = ceil_log2(layout.size());
  for (const Operation operation :
       {allgather, allreduce, reduce_scatter, broadcast, gather, scatter}) {
    for (const int rank : some_ranks(layout)) {
      const Chosen chosen(table, rank, operation, 8);
      size_t steps = 0;
      for (const Stage& stage : chosen.schedule.stages()) steps += stage.size();
      CAPTURE(layout.size(), name_of(operation), rank, chosen.algorithm.name);
      CHECK(chosen.sent.messages <= 3 * rounds);
      CHECK(steps <= 4 * rounds);
    }
  }
}

TEST_CASE("a large call's messages average 64 KiB or more, and its scratch is bounded") {
  const Layout layout = GENERATE(hosts(8192, 8), hosts(65536, 1), hosts(512, 128), hosts(1000, 3),
                                 in_racks(hosts(2048, 8), 32), hosts(256, 1), hosts(16, 8));
  const DecisionTable table(layout, "");
  for (const Operation operation : {allreduce, reduce_scatter, allgather, broadcast}) {
    const bool is_whole = operation == allreduce || operation == broadcast;
    const size_t bytes = is_whole ? kGiB : kGiB / layout.size();
    for (const int rank : some_ranks(layout)) {
      const Chosen chosen(table, rank, operation, bytes);
      CAPTURE(layout.size(), name_of(operation), rank, chosen.algorithm.name,
              chosen.tiling.tile_bytes);
      CHECK(chosen.sent.bytes >= chosen.sent.messages * 65536);

      if (chosen.tiling.blocks_per_message(SIZE_MAX) == 1) continue;
      const Tiling farthest = table.model().tiling(chosen.algorithm, std::chrono::seconds(1));
      const Plan plan(chosen.schedule, rank, "", farthest);
      CHECK(plan.scratch_bytes({farthest, kGiB}) <= kLargestWindow);
    }
  }
}

}  // namespace
}  // namespace convoke::test
