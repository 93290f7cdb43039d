#include "scenario.hpp"

namespace convoke::simulation {
namespace {

TEST_CASE("a stopped rank is lost after the peer timeout") {
  const Duration timeout = GENERATE(as<Duration>(), 500ms, 3s, 60s);
  Cluster cluster({.size = GENERATE(2, 8, 24), .peer_timeout = timeout});
  cluster.run_for(1234ms);
  cluster.stop(1);
  expect_no_failure(cluster, cluster.everyone(), timeout - std::min<Duration>(timeout / 8, 1s));
  const Failure failure = expect_failure(cluster, all_but(cluster, {1}), timeout / 8 + 500ms,
                                         CONVOKE_ERROR_PEER_LOST, {1});
  CHECK(failure.error.message ==
        text("rank 1 (node-0, pid 4001) is stopped: its host answers, but the process does not. "
             "The silence has lasted for {} (CONVOKE_PEER_TIMEOUT)",
             describe(timeout)));
  CHECK(failure.first_sequence == 0);

  cluster.resume(1);
  expect_failure(cluster, {1}, 10ms, CONVOKE_ERROR_PEER_LOST, {1});
}

TEST_CASE("all the ranks of a vanished host are named, on both sides") {
  Cluster cluster({.size = 24, .seed = GENERATE(1U, 2U, 3U), .peer_timeout = 5s});
  const Ranks host = {4, 5, 6, 7};
  cluster.run_for(cluster.random(2s));
  cluster.partition(host);
  const Failure failure =
      expect_failure(cluster, all_but(cluster, host), 5600ms, CONVOKE_ERROR_PEER_LOST, host);
  CHECK_THAT(failure.error.message, contains("rank 7 (node-1, pid 4007) are unreachable"));
  expect_failure(cluster, host, 100ms, CONVOKE_ERROR_PEER_LOST, all_but(cluster, host));
}

TEST_CASE("silence fails just the groups that hold the silent member") {
  Cluster cluster({.size = 16, .peer_timeout = 2s});
  for (const int member : {5, 0}) cluster.open(member, 2, {5, 0});  // which are no neighbours
  for (const int member : {4, 6}) cluster.open(member, 3, {4, 6});
  cluster.stop(5);
  expect_failure(cluster, {0}, 3s, CONVOKE_ERROR_PEER_LOST, {0}, 2);
  expect_no_failure(cluster, {4, 6}, 10s, 3);

  cluster.open(0, 4, {0, 5});
  expect_failure(cluster, {0}, 3s, CONVOKE_ERROR_PEER_LOST, {1}, 4);
}

TEST_CASE("nobody is blamed for") {
  Cluster cluster({.peer_timeout = 2s});
  cluster.run_for(1s);
  SECTION("one bad link") { cluster.cut(2, 3); }
  SECTION("a link that is reset") { cluster.reset_link(2, 3); }
  SECTION("a suspension of the whole job") {
    for (const int rank : cluster.everyone()) cluster.stop(rank);
    cluster.run_for(1min);
    for (const int rank : cluster.everyone()) {
      cluster.resume(rank);
      cluster.run_for(100ms);
    }
  }
  SECTION("starvation") {
    for (int turn = 0; turn < 200; ++turn) {
      const int rank = static_cast<int>(cluster.random(8));
      cluster.stop(rank);
      cluster.schedule(cluster.random(900ms), [&cluster, rank] { cluster.resume(rank); });
      cluster.run_for(100ms);
    }
  }
  expect_no_failure(cluster, cluster.everyone(), 20s);
  for (const int rank : cluster.everyone()) CHECK(cluster.observer(rank).departures.empty());
}

TEST_CASE("a suspected member's lanes go on reconnecting, unless it fails to reply") {
  const bool replies = GENERATE(true, false);
  Cluster cluster({.shortest_delay = 2ms});
  cluster.run_for(1s);
  cluster.reset_link(2, 3);
  cluster.run_for(3ms);  // the link has closed, and its redial is on the way
  if (replies) {
    cluster.cut(2, 3);
  } else {
    cluster.partition({3});
  }
  cluster.run_for(500ms);
  CHECK(cluster.given_up_on.empty());
  cluster.run_for(1s);
  CHECK(cluster.given_up_on.contains(3) == !replies);
}

TEST_CASE("the shortest peer timeout applies to all") {
  Cluster cluster({.size = 16, .peer_timeout = kForever, .peer_timeouts = {{0, 400ms}, {7, 60s}}});
  expect_no_failure(cluster, cluster.everyone(), 5s);
  cluster.stop(5);
  expect_failure(cluster, all_but(cluster, {5}), 1400ms, CONVOKE_ERROR_PEER_LOST, {5});
}

TEST_CASE("heartbeats slow down only if every rank has many jobs, and silence is still found") {
  const bool all = GENERATE(true, false);
  Cluster cluster({.size = 16, .other_jobs = [=](int rank) { return all || rank > 0 ? 499 : 0; }});
  expect_no_failure(cluster, cluster.everyone(), 10s);
  const size_t first_dials = std::exchange(cluster.traffic, {}).dials;
  expect_no_failure(cluster, cluster.everyone(), 60s);
  CHECK(cluster.traffic.frames == (all ? 8 : 60) * 2 * first_dials);
  CHECK(cluster.traffic.dials == 0);
  cluster.stop(5);
  expect_failure(cluster, all_but(cluster, {5}), 61s, CONVOKE_ERROR_PEER_LOST, {5});
}

TEST_CASE("without a peer timeout, silence is no failure") {
  Cluster cluster({.size = 3, .peer_timeout = kForever});
  cluster.stop(1);
  expect_no_failure(cluster, cluster.everyone(), 10min);
}

}  // namespace
}  // namespace convoke::simulation
