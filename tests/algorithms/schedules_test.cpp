#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/checker/checker.hpp"
#include "executor/plan.hpp"
#include "support/catch.hpp"

namespace convoke {
namespace {

bool has_root(Operation operation) {
  using enum Operation;
  return std::set{broadcast, reduce, gather, gatherv, scatter, scatterv}.contains(operation);
}

std::set<int> roots_to_try(Operation operation, int size, std::mt19937& random) {
  if (!has_root(operation)) return {0};
  if (size > 8) return {static_cast<int>(random() % size), static_cast<int>(random() % size)};
  std::set<int> roots;
  for (int root = 0; root < size; ++root) roots.insert(root);
  return roots;
}

// The tiles that each scratch area holds at once, with no window. Packing is counted apart.
std::vector<int64_t> scratch_tiles(const Schedule& schedule) {
  const Plan plan(schedule, 0, "", {64, 64});
  std::vector<int64_t> tiles;
  for (const Plan::Area& area : std::span(plan.areas).first(schedule.scratch_areas().size())) {
    tiles.push_back(area.blocks * plan.slots_of(area, {plan.tiling, 1 << 20}));
  }
  return tiles;
}

struct CountedWork : Work {
  int64_t all_messages = 0;
};

CountedWork count_work(const Schedule& schedule) {
  CountedWork work{{.rounds = std::ssize(schedule.stages()) - 1}};
  for (const Stage& stage : schedule.stages()) {
    for (const Step& step : stage) {
      const int64_t messages = std::ranges::count_if(step.sources, &Operand::is_message);
      work.sent += std::ssize(step.peers) * step.blocks.count();
      work.received += messages * step.blocks.count();
      work.all_messages += std::ssize(step.peers) + messages;
      if (step.verb != Step::Verb::copy) work.tiles_held = std::max(work.tiles_held, messages);
    }
  }
  for (const int64_t tiles : scratch_tiles(schedule)) work.tiles_held += tiles;
  return work;
}

TEST_CASE("every algorithm passes the checker") {
  const int most_ranks = sample_size({.sanitized = 20, .usual = 64, .soak = 130});
  std::mt19937 random(1);
  for (const Algorithm& algorithm : all_algorithms()) {
    for (int size = 1; size <= most_ranks; ++size) {
      for (const int root : roots_to_try(algorithm.operation, size, random)) {
        CAPTURE(algorithm.name, name_of(algorithm.operation), size, root);
        REQUIRE_NOTHROW(checker::check(algorithm, size, root));
      }
    }
  }
}

TEST_CASE("an algorithm's stated work is that of its schedules") {
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.work == nullptr) continue;  // per_axis_test.cpp has these
    for (const int size : {2, 3, 4, 5, 7, 8, 13, 16, 17, 31, 33}) {
      CAPTURE(algorithm.name, name_of(algorithm.operation), size);
      const Work stated = algorithm.work(size);
      Work most;
      for (int rank = 0; rank < size; ++rank) {
        const CountedWork work = count_work(algorithm.schedule({rank, size, 0}));
        CHECK(stated.messages() >= work.all_messages);
        for (const auto count : {&Work::rounds, &Work::sent, &Work::received, &Work::tiles_held}) {
          most.*count = std::max(most.*count, work.*count);
        }
      }
      CHECK(stated.rounds == most.rounds);
      CHECK(stated.tiles_held >= most.tiles_held);
      // Phases add up their busiest ranks, which may be different ones.
      CHECK(stated.sent >= most.sent);
      CHECK(stated.sent <= 2 * most.sent);
      CHECK(stated.received >= most.received);
      CHECK(stated.received <= 2 * most.received);
    }
  }
}

TEST_CASE("a scaled copy is kept only while it is being read") {
  Schedule s;
  s.send(input(0), 1);
  s.next_stage();
  s.send(input(0), 2);
  s.next_stage();
  s.next_stage();
  s.finish(output(0), {input(0)});
  CHECK(scratch_tiles(with_scaled_input(s)) == std::vector<int64_t>{3, 1});
}

TEST_CASE("blocks keep their order however they are joined and cut") {
  std::mt19937 random(1);
  for (int sample = 0; sample < 200; ++sample) {
    Schedule s;
    Blocks blocks;
    std::vector<Range> expected;
    for (int piece = 0; piece < 6; ++piece) {
      const int first = random() % 4;
      const Blocks more =
          random() % 2 == 0 ? input(first, random() % 3) : s.scratch(output(first, 2));
      blocks += more;
      for (const Range& block : more.one_by_one()) expected.push_back(block);
    }
    REQUIRE(blocks.one_by_one() == expected);
    const int nth = random() % (blocks.count() + 1);
    std::rotate(expected.begin(), expected.begin() + nth, expected.end());
    REQUIRE(blocks.starting_at(nth).one_by_one() == expected);
  }
  CHECK((input(0) + input(8) + input(16)).ranges().size() == 1);
}

TEST_CASE("the table has each family's operations") {
  std::map<std::string_view, std::string> operations;
  for (const std::string_view name : algorithm_names()) {
    REQUIRE(operations.emplace(name, "").second);
    for (size_t index = 0; index < kScheduledOperations; ++index) {
      const auto operation = static_cast<Operation>(index);
      const Algorithm* algorithm = find_algorithm(operation, name);
      if (name == "one_shot") REQUIRE((algorithm != nullptr && algorithm->in_rank_order));
      if (algorithm != nullptr) operations[name].append(name_of(operation)).append(" ");
    }
  }
  operations.erase("one_shot");
  const std::string in_blocks =
      "allreduce reduce reduce_scatter reduce_scatterv allgather allgatherv ";
  CHECK(operations == decltype(operations){
                          {"two_shot", "allreduce reduce "},
                          {"star", "barrier allreduce "},
                          {"recursive_doubling", "allreduce scan "},
                          {"dissemination", "barrier "},
                          {"binomial", "barrier broadcast allreduce reduce gather scatter "},
                          {"circulant", in_blocks},
                          {"bruck", "allgather allgatherv alltoall "},
                          {"ring", in_blocks},
                          {"pairwise", "alltoall alltoallv "},
                          {"tree", "broadcast reduce "},
                          {"scatter_allgather", "broadcast "},
                          {"leaders", "barrier broadcast allreduce reduce "},
                          {"per_axis", "broadcast " + in_blocks},
                      });
  CHECK(find_algorithm(Operation::allreduce, "rings") == nullptr);
}

}  // namespace
}  // namespace convoke
