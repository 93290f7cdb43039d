#include "algorithms/checker/checker.hpp"

#include <vector>

#include "support/catch.hpp"

namespace convoke {
namespace {

using checker::Scenario;
using enum Operation;
using Build = void (*)(Schedule& s, Position at);

struct Broken {
  const char* reason;
  Scenario scenario;
  int size;
  Build build;
  int parts = 1;
};

void swap_with_peer(Schedule& s, Position at, const Blocks& block = input(0)) {
  s.send(block, 1 - at.rank);
  s.next_stage();
}

// Two ranks' operands, in rank order.
Operands both(Position at, const Blocks& mine = input(0)) {
  return at.rank == 0 ? Operands{mine, from(1)} : Operands{from(0), mine};
}

Blocks scale(Schedule& s, const Operand& source) {
  Blocks scaled = s.scratch(0);
  s.add({Step::Verb::scale, scaled, {source}, {}});
  return scaled;
}

template <Operation operation>
void use_binomial(Schedule& s, Position at) {
  s = find_algorithm(operation, "binomial")->schedule(at);
}

void check_rejected(const std::vector<Broken>& table) {
  for (const Broken& broken : table) {
    std::vector schedules(broken.size, Schedule(broken.parts));
    for (int rank = 0; rank < broken.size; ++rank)
      broken.build(schedules[rank], {rank, broken.size, 0});
    CHECK_THROWS_WITH(checker::check(broken.scenario, schedules), contains(broken.reason));
  }
}

// clang-format off
TEST_CASE("the checker rejects broken messages") {
  check_rejected({
    {"rank 0 is deadlocked in stage 0, waiting for a message", {allreduce}, 2,
     [](Schedule& s, Position at) {
       s.finish(output(0), both(at));
       swap_with_peer(s, at);
     }},
    {"deadlocked in stage 1, waiting for a peer to take", {.operation = alltoall, .in_place = true}, 3,
     [](Schedule& s, Position at) {
       for (const int peer : at.others()) s.send(input(peer), peer);
       s.next_stage();
       for (const int peer : at.others()) s.receive(output(peer), peer);
     }},
    {"rank 1 never takes a message from rank 0", {allreduce}, 2,
     [](Schedule& s, Position at) { swap_with_peer(s, at); }},
    {"sent in stage 0, in stage 0", {allreduce}, 2,
     [](Schedule& s, Position at) {
       s.send(input(0), 1 - at.rank);
       s.finish(output(0), both(at));
     }},
    {"sent in stage 0, in stage 2", {allreduce}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       s.next_stage();
       s.finish(output(0), both(at));
     }},
    {"takes a message of another length", {allgatherv}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at, input(at.rank));
       s.receive(output(at.rank), 1 - at.rank);
     }},
    {"takes a message of another length", {alltoallv}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at, input(at.rank));
       s.receive(output(1 - at.rank), 1 - at.rank);
     }},
    {"takes 1 blocks from rank 0, which sent 2", {alltoall}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at, input(0, 2));
       s.receive(output(0), 1 - at.rank);
     }},
    {"deadlocked in stage 1, waiting for a peer to take", {.operation = allreduce, .in_place = true}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at, input(0, 2));
       s.finish(output(0, 2), both(at, input(0, 2)));
     }, 2},
    {"rank 1 gives stage 0 another reach", {barrier}, 2,
     [](Schedule& s, Position at) { s.next_stage(at.rank == 0 ? Reach::near : Reach::far); }},
    {"has no peer 0", {barrier}, 1, [](Schedule& s, Position) { s.send(input(0), 0); }},
    {"has no peer 2", {barrier}, 2, [](Schedule& s, Position) { s.receive(output(0), 2); }},
    {"names rank 1 twice", {barrier}, 2, [](Schedule& s, Position) { s.send(input(0), {1, 1}); }},
    {"before it has heard from every rank", {barrier}, 3,
     [](Schedule& s, Position at) {
       s.send(input(0), at.ahead(1));
       s.next_stage();
       s.receive(output(0), at.behind(1));
     }},
  });
}

TEST_CASE("the checker rejects misused blocks") {
  check_rejected({
    {"reads scratch(0) before it is written", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {s.scratch(0)}); }},
    {"reads output(0) before it is written", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {output(0)}); }},
    {"writes input(0)", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(input(0), {input(0)}); }},
    {"rank 1 writes output(0), which it does not have", {reduce}, 2,
     [](Schedule& s, Position) { s.reduce(output(0), {input(0)}); }},
    {"rank 0 writes output(0), which it does not have", {.operation = broadcast, .in_place = true}, 1,
     [](Schedule& s, Position) { s.copy(output(0), output(0)); }},
    {"rank 1 reads input(1), which it does not have", {scatter}, 2,
     [](Schedule& s, Position at) { s.copy(output(at.rank), input(at.rank)); }},
    {"names input(1), which does not exist", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {input(1)}); }},
    {"makes scratch like block 1", {allreduce}, 1,
     [](Schedule& s, Position) { s.copy(s.scratch(1), input(0)); }},
    {"gives a step 0 sources", {allreduce}, 1, [](Schedule& s, Position) { s.finish(output(0), {}); }},
    {"whose length may differ", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {input(1)}); }, 2},
    {"cannot know the length of block 3", {gatherv}, 4,
     [](Schedule& s, Position at) { s = block_by_block(find_algorithm(gather, "binomial")->schedule(at)); }},
    {"cannot know the length of block 3", {scatterv}, 4,
     [](Schedule& s, Position at) { s = block_by_block(find_algorithm(scatter, "binomial")->schedule(at)); }},
    {"cannot know the length", {alltoallv}, 2,
     [](Schedule& s, Position at) { s = find_algorithm(alltoall, "bruck")->schedule(at); }},
    {"joins blocks whose lengths its peers may not know", {scatterv}, 4, use_binomial<scatter>},
    {"puts 1 blocks in 2", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0, 2), {input(0)}); }, 2},
    {"allgather cannot be cut into 2 parts", {allgather}, 2, [](Schedule&, Position) {}, 2},
    {"rank 1 cuts its buffers into 2 parts", {allreduce}, 2,
     [](Schedule& s, Position at) { s = Schedule(at.rank + 1); }},
    {"in the stage that sends it", {.operation = allreduce, .in_place = true}, 2,
     [](Schedule& s, Position at) {
       s.send(input(0), 1 - at.rank);
       s.reduce(output(0), {input(0)});
     }},
    {"after its output has replaced it", {.operation = allreduce, .in_place = true}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       s.receive(output(0), 1 - at.rank);
       s.finish(output(0), {input(0), output(0)});
     }},
  });
}

TEST_CASE("the checker rejects wrong results") {
  check_rejected({
    {"never writes output(0)", {allgather}, 1, [](Schedule&, Position) {}},
    {"something other than rank 1's input(0) in output(1)", {alltoall}, 2,
     [](Schedule& s, Position) { for (const int i : {0, 1}) s.copy(output(i), input(i)); }},
    {"something other than rank 0's input(0)", {allgather}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {input(0)}); }},
    {"lacks a contribution", {allreduce}, 2,
     [](Schedule& s, Position) { s.finish(output(0), {input(0)}); }},
    {"has a contribution too many", {scan}, 2, use_binomial<allreduce>},
    {"counts a contribution twice", {allreduce}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {input(0), input(0)}); }},
    {"is not finished", {allreduce}, 1, [](Schedule& s, Position) { s.copy(output(0), input(0)); }},
    {"reduces a finished result", {scan}, 2,
     [](Schedule& s, Position at) {
       if (at.rank == 0) s.finish(output(0), {input(0)});
       if (at.rank == 0) s.send(output(0), 1);
       s.next_stage();
       if (at.rank == 1) s.finish(output(0), both(at));
     }},
    {"finished with another rank's divisor", {scan}, 2,
     [](Schedule& s, Position at) {
       if (at.rank == 1) s.send(input(0), 0);
       s.next_stage();
       if (at.rank == 0) {
         const Blocks total = s.scratch(0);
         s.finish(total, both(at));
         s.send(total, 1);
         s.finish(output(0), {input(0)});
       }
       s.next_stage();
       if (at.rank == 1) s.receive(output(0), 0);
     }},
    {"by another tree than rank 0", {allreduce}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       s.finish(output(0), {input(0), from(1 - at.rank)});
     }},
    {"not one fold in rank order", {.operation = allreduce, .in_rank_order = true}, 3,
     use_binomial<allreduce>},
    {"not one fold in rank order", {.operation = allreduce, .in_rank_order = true}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       s.finish(output(0), {both(at)[1], both(at)[0]});
     }},
    {"is wrongly scaled", {.operation = allreduce, .scaled = true}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       s.finish(output(0), both(at, scale(s, input(0))));
     }},
    {"scales its input twice", {.operation = allreduce, .scaled = true}, 1,
     [](Schedule& s, Position) { s.finish(output(0), {scale(s, scale(s, input(0)))}); }},
    {"scales something other than its own input", {.operation = allreduce, .scaled = true}, 2,
     [](Schedule& s, Position at) {
       swap_with_peer(s, at);
       scale(s, from(1 - at.rank));
     }},
  });
}
// clang-format on

TEST_CASE("the checker tries an algorithm in place, and holds it to its claim of order") {
  Algorithm algorithm = *find_algorithm(allreduce, "ring");
  algorithm.in_rank_order = true;
  CHECK_THROWS_WITH(checker::check(algorithm, 3, 0), contains("not one fold in rank order"));

  algorithm.schedule = [](Position) {
    Schedule s;
    s.finish(output(0), {input(0)});
    s.finish(output(0), {input(0)});
    return s;
  };
  CHECK_THROWS_WITH(checker::check(algorithm, 1, 0), contains("(in place)"));
}

TEST_CASE("the checker refuses a size or root that it cannot take") {
  const Algorithm& algorithm = all_algorithms().front();
  CHECK_THROWS_WITH(checker::check(algorithm, 0, 0), contains("1 to 256 ranks, not 0"));
  CHECK_THROWS_WITH(checker::check(algorithm, 257, 0), contains("1 to 256 ranks, not 257"));
  CHECK_THROWS_WITH(checker::check(algorithm, 2, 2), contains("root 2 is not one of 2 ranks"));
}

}  // namespace
}  // namespace convoke
