#include <random>

#include "network/neighbours.hpp"
#include "rendezvous/tree.hpp"
#include "simulation.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using rendezvous::children_of;
using rendezvous::parent_of;

// Instrumented builds would take minutes over the largest job.
constexpr int kLargest = kSanitized ? 600 : 65536;

template <class Field>
Field most(const Outcome& outcome, Field RankOutcome::*field) {
  return (*std::ranges::max_element(outcome.ranks, {}, field)).*field;
}

void require_met(const Outcome& outcome) {
  const auto odd = std::ranges::find_if(outcome.ranks, [&](const RankOutcome& rank) {
    return rank.error || rank.job == 0 || rank.job != outcome.ranks[0].job;
  });
  INFO("rank " << odd - outcome.ranks.begin());
  INFO((odd != outcome.ranks.end() && odd->error ? odd->error->message : ""));
  REQUIRE(odd == outcome.ranks.end());
}

void require_named_by_all(const Outcome& outcome, int culprit) {
  for (int rank = 0; rank < std::ssize(outcome.ranks); ++rank) {
    const std::optional<Error>& error = outcome.ranks[rank].error;
    if (rank == culprit || (error && error->ranks_at_fault == std::vector{culprit})) continue;
    FAIL("rank " << rank << ": " << (error ? error->message : "no error"));
  }
  SUCCEED();
}

TEST_CASE("the tree reaches every rank once, over links of the control graph") {
  const int size = GENERATE(range(2, 70), 127, 128, 129, 255, 256, 1000, kLargest);
  const int root = GENERATE_COPY(0, size / 3);
  CAPTURE(size, root);
  std::set<int> distances;
  for (int distance = 1; network::is_link_distance(distance, size);
       distance = network::next_distance(distance, size)) {
    distances.insert(distance);
  }

  std::vector<int> reached = {root};
  bool is_sound = true;
  for (size_t next = 0; next < reached.size() && std::ssize(reached) <= size; ++next) {
    const int rank = reached[next];
    for (const int child : children_of(rank, root, size)) {
      is_sound &=
          parent_of(child, root, size) == rank && distances.contains((child + size - rank) % size);
      reached.push_back(child);
    }
  }
  CHECK(is_sound);
  CHECK(std::set(reached.begin(), reached.end()).size() == static_cast<size_t>(size));
  CHECK(std::ssize(reached) == size);
}

TEST_CASE("the largest job meets in ten seconds, at a cost to each rank that is linear at most") {
  const Scenario scenario = {.size = kLargest, .own_store = GENERATE(true, false)};
  const Outcome outcome = simulate(scenario);
  require_met(outcome);

  const Duration time = most(outcome, &RankOutcome::finished);
  const uint64_t bytes = most(outcome, &RankOutcome::bytes_sent);
  uint64_t requests = 0;
  for (const RankOutcome& rank : outcome.ranks) requests += rank.requests;
  WARN(text("{} ranks, {} store: {}; table {} bytes; the busiest rank sends {}; {} requests a rank",
            kLargest, scenario.own_store ? "own" : "outside", describe(time), outcome.table_bytes,
            bytes, requests / kLargest));
  CHECK(time < 10s);
  CHECK(bytes < 20 * outcome.table_bytes);
  if (!scenario.own_store) CHECK(outcome.keys_left == 0);
}

TEST_CASE("a rank that never arrives, or dies as the ranks meet, is named by all the others") {
  Scenario scenario = {.size = soaking() ? kLargest : std::min(kLargest, 4096),
                       .own_store = GENERATE(true, false)};
  const int culprit = GENERATE(77, 512);  // a leaf, and the first of a block
  const bool arrives = GENERATE(false, true);
  CAPTURE(scenario.own_store, culprit, arrives);
  (arrives ? scenario.dying : scenario.absent) = {culprit};
  if (!arrives) scenario.timeout = 10s;
  require_named_by_all(simulate(scenario), culprit);
}

TEST_CASE("ranks meet whatever their number, coordinator and delays, though some accept nobody") {
  const uint64_t seed =
      GENERATE(range(0, sample_size({.sanitized = 5, .usual = 60, .soak = 2000})));
  CAPTURE(seed);
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Scenario scenario = {.size = 2 + below(seed % 10 == 0 ? 600 : 80),
                       .ranks_per_host = 1 + below(8),
                       .own_store = below(2) == 0,
                       .seed = seed};
  if (scenario.own_store) scenario.coordinator = below(scenario.size);
  scenario.delays.launch = below(5000) * 1ms;
  scenario.delays.latency = below(4) == 0 ? 40ms : 100us;
  scenario.unreachable = {below(scenario.size)};

  const Outcome outcome = simulate(scenario);
  require_met(outcome);
  if (!scenario.own_store) CHECK(outcome.keys_left == 0);
}

}  // namespace
}  // namespace convoke::test
