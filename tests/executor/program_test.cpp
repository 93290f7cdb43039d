#include "executor/program.hpp"

#include <algorithm>
#include <memory>

#include "support/catch.hpp"
#include "topology/placement.hpp"

namespace convoke::test {
namespace {

constexpr size_t kTileBytes = size_t{32} * 1024;
constexpr Tiling kTiling{kTileBytes, kTileBytes};

// Whether each peer gets a copy of its own, in the last send of rank 0's allreduce.
bool copies_for_each_peer(std::string_view name, int ranks, size_t bytes) {
  std::vector<std::byte> memory(bytes);
  const CallBuffer blocks{.data = memory.data(), .bytes = bytes, .longest = bytes};
  const Plan plan(find_algorithm(Operation::allreduce, name)->schedule({0, ranks, 0}), 0, name,
                  kTiling);
  Scratch scratch;
  Program program;
  program.bind(plan, {blocks, blocks}, scratch);
  const std::span actions = program.actions();
  return std::ranges::find(actions.rbegin(), actions.rend(), Step::Verb::send, &Action::verb)
      ->has_few_receivers;
}

// Whether rank 1 of a broadcast writes past the caches. Binding touches neither buffer.
bool streams(std::byte* input, std::byte* output, size_t bytes) {
  const Plan plan(find_algorithm(Operation::broadcast, "one_shot")->schedule({1, 2, 0}), 1,
                  "one_shot", kTiling);
  Scratch scratch;
  Program program;
  program.bind(plan,
               {{.data = input, .bytes = bytes, .longest = bytes},
                {.data = output, .bytes = bytes, .longest = bytes}},
               scratch);
  return std::ranges::any_of(program.actions(), &Action::streams);
}

TEST_CASE("copies stream from half of the last cache up, and a buffer in place counts once") {
  const size_t half = topology::cache_sizes().last_level_bytes / 2;
  const bool knows_cache = half > 0;
  const size_t bytes = std::max(half, 8 * kTileBytes);
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(bytes);
  std::byte* low = memory.get();
  std::byte* high = low + bytes / 2;
  CHECK(streams(low, low, bytes) == knows_cache);
  CHECK(streams(low, high, bytes / 2) == knows_cache);
  CHECK(streams(high, low, bytes / 2) == knows_cache);
  CHECK_FALSE(streams(low, low, half / 2));
  CHECK_FALSE(streams(low, high, half / 4));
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
