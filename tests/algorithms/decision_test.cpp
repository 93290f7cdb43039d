#include "algorithms/decision.hpp"

#include <limits>

#include "layouts.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kSmall = 8;
constexpr uint64_t kLarge = 256 * kKiB * kKiB;

// On two CPUs a host, or else with two ranks on each.
Layout oversubscribed(Layout layout) {
  const auto on_first_host = static_cast<int>(std::ranges::count(layout.host_of_rank, 0));
  layout.ranks_per_cpu = std::max(2, (on_first_host + 1) / 2);
  return layout;
}

std::string choice(const Layout& layout, Operation operation, uint64_t bytes,
                   bool in_rank_order = false, std::string_view preferred = "") {
  return std::string(DecisionTable(layout, preferred).choose(operation, bytes, in_rank_order).name);
}

size_t tile_bytes(const Layout& layout, std::string_view name) {
  return CostModel(layout).tiling(*find_algorithm(allreduce, name)).tile_bytes;
}

template <class Visit>
void for_each_call(Visit visit) {
  for (size_t index = 0; index < kScheduledOperations; ++index) {
    for (const uint64_t bytes :
         {uint64_t{0}, kSmall, 64 * kKiB, kLarge, std::numeric_limits<uint64_t>::max()}) {
      const auto operation = static_cast<Operation>(index);
      CAPTURE(name_of(operation), bytes);
      visit(operation, bytes);
    }
  }
}

TEST_CASE("one or two ranks take one shot, but for a long allreduce in shared memory") {
  for (const Layout& layout :
       {hosts(1, 1), hosts(1, 2), oversubscribed(hosts(1, 2)), hosts(2, 1)}) {
    const DecisionTable table(layout, "");
    for_each_call([&](Operation operation, uint64_t bytes) {
      const bool halves = layout.host_of_rank == std::vector{0, 0} && operation == allreduce &&
                          bytes >= (layout.oversubscribed() ? kLarge : 64 * kKiB);
      CHECK(table.choose(operation, bytes, false).name == (halves ? "two_shot" : "one_shot"));
    });
  }
  CHECK(choice(hosts(1, 2), allreduce, 32 * kKiB) == "one_shot");
  CHECK(choice(hosts(1, 2), allreduce, 64 * kKiB) == "two_shot");
}

TEST_CASE("shared memory takes one shot when small and two when large") {
  for (const Layout& layout :
       {hosts(1, 3), hosts(1, 4), hosts(1, 8), oversubscribed(hosts(1, 4))}) {
    CAPTURE(layout.host_of_rank.size(), layout.oversubscribed());
    for (const Operation operation : {allreduce, reduce}) {
      CHECK(choice(layout, operation, kSmall) == "one_shot");
      CHECK(choice(layout, operation, kLarge) == "two_shot");
    }
    for (const Operation operation :
         {broadcast, allgather, reduce_scatter, alltoall, gather, scatter}) {
      CHECK(choice(layout, operation, kLarge) == "one_shot");
    }
  }
}

TEST_CASE("many ranks with a CPU each take logarithmic algorithms for small calls") {
  CHECK(choice(hosts(1, 64), allreduce, kSmall) == "recursive_doubling");
  CHECK(choice(hosts(1, 64), barrier, 0) == "dissemination");
  CHECK(choice(hosts(1, 64), allreduce, kLarge) == "two_shot");
}

TEST_CASE("ranks that share CPUs also share the summing, from tens of kilobytes") {
  for (const int ranks : {3, 4, 8}) {
    CAPTURE(ranks);
    const uint64_t near_the_change = (ranks < 8 ? 25 : 80) * kKiB;
    CHECK(choice(oversubscribed(hosts(1, ranks)), allreduce, near_the_change * 2 / 3) !=
          "two_shot");
    CHECK(choice(oversubscribed(hosts(1, ranks)), allreduce, near_the_change * 3 / 2) ==
          "two_shot");
  }
}

TEST_CASE("one rank does not work for a hundred while their CPUs stand idle") {
  Layout layout = hosts(1, 128);
  layout.ranks_per_cpu = 2;
  for (const uint64_t bytes : {kSmall, 64 * kKiB})
    CHECK(choice(layout, allreduce, bytes) != "star");
}

TEST_CASE("many ranks on few CPUs take the fewest messages when small") {
  const Layout layout = oversubscribed(hosts(1, GENERATE(8, 64)));
  CHECK(choice(layout, barrier, 0) == "star");
  CHECK(choice(layout, allreduce, kSmall) == "star");
  CHECK(choice(layout, reduce, kSmall) == "one_shot");
  for (const Operation operation : {allreduce, reduce}) {
    CHECK(choice(layout, operation, kLarge) == "two_shot");
  }
  for (const Operation operation :
       {broadcast, allgather, reduce_scatter, alltoall, gather, scatter}) {
    CHECK(choice(layout, operation, kLarge) == "one_shot");
  }
}

TEST_CASE("a network takes few messages when small and few bytes when large") {
  Layout without_shared_memory = hosts(1, 32);
  without_shared_memory.shared_memory = false;
  for (const Layout& layout : {hosts(16, 1), hosts(100, 1), without_shared_memory}) {
    CAPTURE(layout.host_of_rank.size());
    CHECK(choice(layout, barrier, 0) == "dissemination");
    CHECK(choice(layout, allreduce, kSmall) == "recursive_doubling");
    CHECK(choice(layout, alltoall, kSmall) == "bruck");
    for (const Operation operation : {broadcast, reduce, gather, scatter}) {
      CHECK(choice(layout, operation, kSmall) == "binomial");
    }
    for (const Operation operation :
         {allreduce, reduce_scatter, reduce_scatterv, allgather, allgatherv}) {
      CHECK(choice(layout, operation, kLarge) == "circulant");
    }
    CHECK(choice(layout, alltoall, kLarge) == "pairwise");
    CHECK(choice(layout, reduce, kLarge) == "per_axis");
    CHECK(choice(layout, broadcast, kLarge) == "per_axis");
  }
}

TEST_CASE("a preferred algorithm is used wherever it can serve") {
  const Layout layout = hosts(1, 8);
  CHECK(choice(layout, allreduce, kSmall, false, "ring") == "ring");
  CHECK(choice(layout, allreduce, kLarge, false, "one_shot") == "one_shot");
  CHECK(choice(layout, allreduce, kSmall, true, "two_shot") == "two_shot");
  CHECK(choice(layout, allreduce, kLarge, true, "ring") == "two_shot");
  CHECK(choice(layout, barrier, 0, false, "ring") == "one_shot");
  CHECK(choice(hosts(1, 1), allreduce, kSmall, false, "ring") == "ring");
}

TEST_CASE("every call has an algorithm and a tile, at any size") {
  for (const Layout& layout :
       {hosts(1, 1), hosts(1, 7), hosts(3, 5), hosts(1, 1000), hosts(2048, 8), hosts(16384, 1)}) {
    const DecisionTable table(layout, "");
    for_each_call([&](Operation operation, uint64_t bytes) {
      CHECK(table.choose(operation, bytes, false).operation == operation);
      CHECK(table.choose(operation, bytes, true).operation == operation);
      CHECK(table.choose(operation, bytes, true).in_rank_order);
    });
    for (const Algorithm& algorithm : all_algorithms()) {
      const size_t bytes = table.model().tiling(algorithm).tile_bytes;
      CHECK((bytes > 0 && bytes % 64 == 0 && bytes <= table.model().message_bytes()));
    }
  }
}

TEST_CASE("tiles follow the size of a core's cache") {
  Layout layout = hosts(1, 16);
  layout.private_cache_bytes = 512 * kKiB;
  CHECK(tile_bytes(layout, "two_shot") == 16 * kKiB);
  layout.private_cache_bytes = 1280 * kKiB;
  CHECK(tile_bytes(layout, "two_shot") == 40 * kKiB);
  layout.ranks_per_cpu = 4;
  CHECK(tile_bytes(layout, "two_shot") == 20 * kKiB);
}

TEST_CASE("a star keeps the widest tiles where ranks take turns") {
  CHECK(tile_bytes(oversubscribed(hosts(1, 16)), "star") == 64 * kKiB);
  CHECK(tile_bytes(oversubscribed(hosts(1, 16)), "two_shot") == 8 * kKiB);
  CHECK(tile_bytes(hosts(1, 16), "star") == 32 * kKiB);
}

TEST_CASE("where ranks take turns, a star is chosen only for calls that it ends in one turn") {
  const Layout layout = oversubscribed(hosts(1, GENERATE(16, 32, 128)));
  const uint64_t three_tiles = 3 * tile_bytes(layout, "star");
  CHECK(choice(layout, allreduce, three_tiles) == "star");
  CHECK(choice(layout, allreduce, three_tiles + 1) == "two_shot");
  CHECK(choice(layout, allreduce, kLarge, false, "star") == "star");
}

TEST_CASE("where ranks take turns, no block is forwarded to save on peers") {
  const Layout layout = oversubscribed(hosts(1, GENERATE(16, 32, 64)));
  for (const Operation operation : {allgather, reduce_scatter, alltoall, gather, scatter}) {
    CAPTURE(name_of(operation), layout.size());
    CHECK(choice(layout, operation, kSmall) == "one_shot");
  }
}

TEST_CASE("the window is the rate times the round trip, up to its cap") {
  using namespace std::chrono_literals;
  const Algorithm& algorithm = *find_algorithm(allreduce, "one_shot");
  Layout layout = hosts(2, 1);
  const auto window = [&](Duration round_trip) {
    const Tiling tiling = CostModel(layout).tiling(algorithm, round_trip);
    return tiling.lag * tiling.tile_bytes;
  };
  CHECK(window(50us) == 4096 * kKiB);
  CHECK(window(10s) == kLargestWindow);
  layout.nic_bits_per_second = 4'000'000'000;
  CHECK(window(20ms) / 1'000'000 == 10);
  layout.between_hosts.bits_per_second = 10'000'000'000;
  CHECK(window(20ms) / 1'000'000 == 25);
  layout.between_hosts.latency_nanoseconds = 20'000'000;
  CHECK(window(20ms) / 1'000'000 == 50);
  CHECK(CostModel(hosts(1, 2)).tiling(algorithm, 10s).lag == 1);
}

TEST_CASE("what the NICs say of their speed changes no choice, and so no bit of a result") {
  Layout slow = hosts(16, 2);
  slow.nic_bits_per_second = 100'000'000;
  for_each_call([&](Operation operation, uint64_t bytes) {
    CHECK(choice(slow, operation, bytes) == choice(hosts(16, 2), operation, bytes));
  });
}

TEST_CASE("the tuning that a group is given decides, whatever this build's own") {
  Tuning costly_rounds;
  costly_rounds.tcp.round *= 1000;
  Layout layout = hosts(16, 1);
  CHECK(choice(layout, allreduce, kSmall) == "recursive_doubling");
  layout.tuning = decode_tuning(encode(costly_rounds));
  CHECK(choice(layout, allreduce, kSmall) == "one_shot");
  layout.rdma = true;
  CHECK(choice(layout, allreduce, kSmall) == "recursive_doubling");
}

TEST_CASE("tiles shrink as ranks are added") {
  CHECK(tile_bytes(hosts(1, 2), "one_shot") == 64 * kKiB);
  CHECK(tile_bytes(hosts(1, 16), "two_shot") == 32 * kKiB);
  CHECK(tile_bytes(hosts(1, 256), "two_shot") == 8 * kKiB);

  CHECK(tile_bytes(hosts(8, 1), "circulant") == 256 * kKiB);
  CHECK(tile_bytes(hosts(513, 1), "one_shot") == 64 * kKiB);
  CHECK(tile_bytes(hosts(2, 33), "recursive_doubling") == 128 * kKiB);
}

}  // namespace
}  // namespace convoke::test
