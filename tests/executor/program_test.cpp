#include "executor/program.hpp"

#include <algorithm>

#include "support/catch.hpp"

namespace convoke::test {
namespace {

constexpr size_t kTileBytes = size_t{32} * 1024;

// Whether each peer gets a copy of its own, in the last send of rank 0's allreduce.
bool copies_for_each_peer(std::string_view name, int ranks, size_t bytes) {
  std::vector<std::byte> memory(bytes);
  const Blocks blocks{.data = memory.data(), .bytes = bytes, .longest = bytes};
  const Plan plan(find_algorithm(Operation::allreduce, name)->schedule({0, ranks, 0}), name,
                  kTileBytes);
  AlignedBuffer scratch;
  Program program;
  program.bind(plan, {blocks, blocks}, scratch, {});
  const std::span actions = program.actions();
  return std::ranges::find(actions.rbegin(), actions.rend(), Step::Verb::send, &Action::verb)
      ->has_few_receivers;
}

TEST_CASE("a star's hub gives every peer its slot back, however long the call") {
  const int ranks = GENERATE(4, 8, 16);
  CHECK(copies_for_each_peer("star", ranks, kTileBytes));
  CHECK(copies_for_each_peer("star", ranks, kTileBytes + 4));
}

TEST_CASE("other results share a slot in a pipeline") {
  CHECK(copies_for_each_peer("two_shot", 8, 8 * kTileBytes));
  CHECK_FALSE(copies_for_each_peer("two_shot", 8, 9 * kTileBytes));
}

TEST_CASE("a small block is copied for more peers than a large one") {
  CHECK(copies_for_each_peer("one_shot", 4, kTileBytes));
  CHECK_FALSE(copies_for_each_peer("one_shot", 8, kTileBytes));
  CHECK(copies_for_each_peer("one_shot", 8, 1024));
  CHECK_FALSE(copies_for_each_peer("one_shot", 16, 1024));
}

}  // namespace
}  // namespace convoke::test
