#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "algorithms/checker/checker.hpp"
#include "executor/plan.hpp"
#include "layouts.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;

constexpr Operation kServed[] = {barrier,        broadcast,       allreduce, reduce,
                                 reduce_scatter, reduce_scatterv, allgather, allgatherv};

const int kSamples = sample_size({.sanitized = 10, .usual = 40, .soak = 2000});

int up_to(int most, std::mt19937& random) { return 1 + static_cast<int>(random() % most); }

// Leaves out about a third of the ranks, but none that is its host's first.
Layout thinned(const Layout& full, std::mt19937& random) {
  Layout layout{.torus_shape = full.torus_shape};
  for (int rank = 0; rank < full.size(); ++rank) {
    if (rank > 0 && full.host_of_rank[rank] == full.host_of_rank[rank - 1] && random() % 3 == 0)
      continue;
    for (const auto fact :
         {&Layout::host_of_rank, &Layout::rack_of_rank, &Layout::torus_place_of_rank}) {
      if (!(full.*fact).empty()) (layout.*fact).push_back((full.*fact)[rank]);
    }
  }
  return layout;
}

Layout uneven_tiers(std::mt19937& random) {
  const int ranks_each = up_to(random() % 3 == 0 ? 30 : 4, random);
  Layout layout = thinned(hosts(up_to(ranks_each > 4 ? 3 : 9, random), ranks_each), random);
  const int racks = up_to(4, random);
  const int sites = up_to(3, random);
  const int nodes = up_to(4, random);
  for (const int host : layout.host_of_rank) {
    layout.rack_of_rank.push_back(host * host % racks);
    layout.site_of_rank.push_back(layout.rack_of_rank.back() % sites);
    layout.numa_node_of_rank.push_back(up_to(nodes, random) - 2);
  }
  layout.shared_memory = random() % 5 != 0;
  layout.ranks_per_cpu = random() % 5 == 0 ? 2 : 1;
  return shuffled(layout, random);
}

// The hosts that a walk round a torus meets, which hang together.
Layout patch_of(const std::vector<int>& shape, std::mt19937& random) {
  const Layout whole = torus(shape);
  std::vector<int> places{up_to(whole.size(), random) - 1};
  for (const int wanted = up_to(whole.size(), random); std::ssize(places) < wanted;) {
    const int place = up_to(whole.size(), random) - 1;
    if (std::ranges::count(places, place) == 0 &&
        whole.are_neighbours(place, places[random() % places.size()])) {
      places.push_back(place);
    }
  }
  return on_torus(shape, places, up_to(2, random));
}

void check_algorithms(const Layout& layout, std::mt19937& random) {
  const Shape shape(layout);
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.shaped_work == nullptr) continue;
    const bool rooted = algorithm.operation == broadcast || algorithm.operation == reduce;
    const int root = rooted ? up_to(layout.size(), random) - 1 : 0;
    CAPTURE(algorithm.name, name_of(algorithm.operation), root);
    REQUIRE_NOTHROW(checker::check(algorithm, layout.size(), root, &shape));

    const int rank = up_to(layout.size(), random) - 1;
    const Tiling tiling{64, 64};
    const Plan plan(block_by_block(algorithm.schedule({rank, layout.size(), root, &shape})), rank,
                    "", tiling);
    const int64_t tiles_held = plan.scratch_bytes({tiling, 1 << 20}) / tiling.tile_bytes;
    CHECK(tiles_held <= 2 * algorithm.shaped_work(shape).tiles_held);
  }
}

void check_only_neighbours_talk(const Layout& layout) {
  const DecisionTable table(layout, "");
  for (const Operation operation : kServed) {
    for (const uint64_t bytes : {uint64_t{0}, uint64_t{1} << 30}) {
      const Messages messages(table.choose(operation, bytes, false), table.shape(),
                              layout.size() / 2);
      CAPTURE(name_of(operation), bytes);
      REQUIRE(std::ranges::all_of(messages.ends, [&](std::pair<int, int> ends) {
        const int from = layout.torus_place_of_rank[ends.first];
        const int to = layout.torus_place_of_rank[ends.second];
        return from == to || layout.are_neighbours(from, to);
      }));
    }
  }
}

// In buffers, for each direction of each link that is used.
std::vector<double> link_loads(const Layout& layout, Operation operation) {
  const Messages messages(*find_algorithm(operation, "per_axis"), Shape(layout));
  std::map<std::pair<int, int>, int> blocks;
  for (const auto& [sender, receiver] : messages.ends) {
    const std::pair link(layout.host_of_rank[sender], layout.host_of_rank[receiver]);
    if (link.first != link.second) ++blocks[link];
  }
  std::vector<double> loads;
  loads.reserve(blocks.size());
  for (const auto& [link, count] : blocks) loads.push_back(1.0 * count / messages.parts);
  return loads;
}

TEST_CASE("the combinator passes the checker on uneven tiers, in any rank order") {
  for (int seed = 0; seed < kSamples; ++seed) {
    std::mt19937 random(seed);
    CAPTURE(seed);
    check_algorithms(uneven_tiers(random), random);
  }
}

TEST_CASE("on a torus it passes the checker, and only neighbours talk") {
  using Lengths = std::vector<int>;
  const Lengths shape =
      GENERATE(Lengths{5}, Lengths{2, 2}, Lengths{3, 3}, Lengths{1, 4}, Lengths{4, 4},
               Lengths{2, 5}, Lengths{6, 3}, Lengths{2, 2, 2}, Lengths{3, 3, 3}, Lengths{2, 3, 4});
  std::mt19937 random(places_in(shape));
  std::vector layouts{torus(shape), thinned(torus(shape, 3), random)};
  while (std::ssize(layouts) < 2 + kSamples / 20) layouts.push_back(patch_of(shape, random));
  for (const Layout& ordered : layouts) {
    const Layout layout = shuffled(ordered, random);
    CAPTURE(shape, layout.torus_place_of_rank);
    check_algorithms(layout, random);
    check_only_neighbours_talk(layout);
  }
}

TEST_CASE("on a long way round a torus, the work counts the sums that wait for their round") {
  std::mt19937 random(1);
  std::vector<int> line(12);
  std::iota(line.begin(), line.end(), 0);
  check_algorithms(on_torus({16}, line, 2), random);
  check_algorithms(torus({32}, 2), random);
}

TEST_CASE("a part of a torus is rings, a patch, or hosts that need routes") {
  const auto outermost = [](const std::vector<int>& places) {
    return Shape(on_torus({3, 4}, places)).axes().back().kind;
  };
  CHECK(outermost({4, 5, 6, 7}) == Axis::Kind::ring);
  CHECK(outermost({1, 5, 9}) == Axis::Kind::ring);
  CHECK(outermost({4, 5, 6}) == Axis::Kind::patch);
  CHECK(outermost({0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11}) == Axis::Kind::patch);
  CHECK(outermost({0, 2, 5}) == Axis::Kind::hosts);
}

TEST_CASE("an allreduce loads both directions of every link of a square torus alike") {
  using Lengths = std::vector<int>;
  for (const Lengths& shape : {Lengths{3, 3}, Lengths{4, 4}, Lengths{3, 3, 3}}) {
    for (const int ranks_each : {1, 2}) {
      const double hosts = places_in(shape);
      const double links_each = 2.0 * std::ssize(shape);
      const std::vector<double> loads = link_loads(torus(shape, ranks_each), allreduce);
      CAPTURE(shape, ranks_each);
      CHECK(loads.size() == hosts * links_each);
      CHECK(std::ranges::max(loads) < 2 * (hosts - 1) / hosts / links_each + 1e-9);
    }
  }
  CHECK(std::ranges::max(link_loads(torus({4, 4}), broadcast)) == 0.5);
}

TEST_CASE("a host's link carries the least that it can, whatever its ranks") {
  std::mt19937 random(1);
  for (int sample = 0; sample < kSamples / 2; ++sample) {
    const int count = 1 + up_to(7, random);
    const Layout layout = shuffled(thinned(hosts(count, up_to(5, random)), random), random);
    const Shape shape(layout);
    CAPTURE(layout.host_of_rank);
    const Messages all(*find_algorithm(allreduce, "per_axis"), shape);
    CHECK(all.most_crossing(layout.host_of_rank) * count == 2 * (count - 1) * all.parts);
    for (const Operation operation : {broadcast, reduce}) {
      const Messages rooted(*find_algorithm(operation, "per_axis"), shape, sample % layout.size());
      CHECK(rooted.most_crossing(layout.host_of_rank) == rooted.parts);
    }
  }
}

TEST_CASE("each block leaves a rack once, and the stated work says so") {
  std::mt19937 random(1);
  const Layout layout = shuffled(in_racks(hosts(12, 2), 4), random);
  const Shape shape(layout);
  const std::map<Operation, int> least{
      {allreduce, 32}, {reduce_scatter, 16}, {allgather, 16}, {broadcast, 16}, {reduce, 16}};
  for (const auto& [operation, blocks] : least) {
    const Algorithm& algorithm = *find_algorithm(operation, "per_axis");
    const Messages messages(algorithm, shape);
    const ShapedWork stated = algorithm.shaped_work(shape);
    int64_t rounds = 0;
    int64_t on_host_link = 0;
    for (const AxisWork& along : stated.axes) {
      rounds += along.of_ranks[0].rounds;
      on_host_link += along.on_host_link;
    }
    CAPTURE(name_of(operation));
    CHECK(messages.most_crossing(layout.rack_of_rank) == blocks);
    CHECK(stated.axes.back().on_member_link == blocks);
    CHECK(on_host_link == messages.most_crossing(layout.host_of_rank));
    CHECK(rounds == messages.rounds);
    CHECK(stated.parts == messages.parts);
  }
}

TEST_CASE("a block crosses between sites once, and a small call crosses in one round") {
  std::mt19937 random(1);
  for (const int hosts_each : {1, 2, 3}) {
    for (const int sites : {2, 3, 5}) {
      const Layout layout = shuffled(in_sites(hosts(sites * hosts_each, 2), hosts_each), random);
      const DecisionTable table(layout, "");
      CAPTURE(hosts_each, sites);
      const Messages large(table.choose(allreduce, 128 << 20, false), table.shape());
      CHECK(large.most_crossing(layout.site_of_rank) * sites == 2 * (sites - 1) * large.parts);

      const Algorithm& small = table.choose(allreduce, 8, false);
      std::set<size_t> crossing_rounds;
      for (int rank = 0; rank < layout.size(); ++rank) {
        const Plan plan(small.schedule({rank, layout.size(), 0, &table.shape()}), rank, "", {});
        for (const Plan::Node& node : plan.nodes) {
          for (const int peer : node.step->peers) {
            if (layout.site_of_rank[peer] != layout.site_of_rank[rank])
              crossing_rounds.insert(node.stage);
          }
        }
      }
      CHECK(crossing_rounds.size() == 1);
    }
  }
}

TEST_CASE("several tiers take leaders when small and every axis when large") {
  for (const Layout& layout :
       {hosts(4, 2), hosts(8, 8), in_racks(hosts(64, 8), 16), torus({3, 3})}) {
    const DecisionTable table(layout, "");
    CAPTURE(layout.size());
    for (const Operation operation : {barrier, broadcast, allreduce, reduce}) {
      CAPTURE(name_of(operation));
      CHECK(table.choose(operation, 8, false).name == "leaders");
    }
    for (const Operation operation : {broadcast, allreduce, reduce, reduce_scatter, allgather}) {
      CAPTURE(name_of(operation));
      CHECK(table.choose(operation, 1 << 30, false).name == "per_axis");
    }
    CHECK(table.choose(allreduce, 1 << 30, true).name == "two_shot");
  }
}

TEST_CASE("with no cluster file, a long allreduce on unequal hosts spares their links") {
  for (int code = 0; code < 5 * 5 * 5 * 5; ++code) {
    Layout layout{.ranks_per_cpu = 1 + static_cast<int>(code % 2)};
    int count = 0;
    for (int rest = code; rest % 5 != 0; rest /= 5) {
      layout.host_of_rank.insert(layout.host_of_rank.end(), rest % 5, count++);
    }
    if (count < 2) continue;
    const DecisionTable table(layout, "");
    const Messages messages(table.choose(allreduce, 16 << 20, false), table.shape());
    CAPTURE(layout.host_of_rank);
    CHECK(messages.most_crossing(layout.host_of_rank) * count == 2 * (count - 1) * messages.parts);
  }
}

TEST_CASE("a long allreduce is predicted to take the time of its busiest link") {
  const auto milliseconds = [](Layout layout) {
    constexpr uint64_t kBytes = 16 << 20;
    layout.between_hosts.bits_per_second = 400'000'000;
    const DecisionTable table(layout, "");
    const Cost cost = table.model().cost_at(table.choose(allreduce, kBytes, false), kBytes);
    return static_cast<int>(cost.at(kBytes) / 1'000'000'000);
  };
  CHECK(milliseconds(hosts(2, 2)) == 335);
  CHECK(milliseconds({.host_of_rank = {0, 1, 1, 1}}) == 335);
  CHECK(milliseconds(hosts(4, 2)) == 503);
  CHECK(milliseconds(torus({3, 3})) == 149);
}

}  // namespace
}  // namespace convoke::test
