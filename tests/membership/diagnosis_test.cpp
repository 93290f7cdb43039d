#include "base/log.hpp"
#include "scenario.hpp"

namespace convoke::simulation {
namespace {

using enum FailureReport::Kind;

TEST_CASE("an abort reaches everyone, and is the only failure") {
  Cluster cluster({});
  cluster[3].announce(kWorld, abort_by(3));
  expect_failure(cluster, cluster.everyone(), 5ms, CONVOKE_ERROR_ABORTED, {3});
  cluster[2].report(kWorld, {deadline, allreduce(), {1}});
  cluster[4].announce(kWorld, abort_by(4));
  cluster.run_for(2s);
  expect_failure(cluster, cluster.everyone(), 0ms, CONVOKE_ERROR_ABORTED, {3});
}

TEST_CASE("a killed rank is named at once") {
  Cluster cluster({.size = GENERATE(2, 8, 32)});
  cluster.kill(1);
  cluster[0].report(kWorld, {closed, cluster.observer(0).call(allreduce(), {1}), {1}});
  const Failure failure =
      expect_failure(cluster, all_but(cluster, {1}), 10ms, CONVOKE_ERROR_PEER_LOST, {1});
  CHECK(failure.error.message ==
        "rank 1 (node-0, pid 4001) has died (or a firewall rejects its connections), but rank 0 "
        "needs it for allreduce #1 (float32 sum, "
        "1024 elements)");
  CHECK(failure.first_sequence == 1);
}

TEST_CASE("a killed rank that nobody can dial is named promptly") {
  Cluster cluster({.can_dial = [](int, int to) { return to != 1; }});
  cluster.kill(1);
  cluster[0].report(kWorld, {closed, receive(), {1}});
  const Failure failure =
      expect_failure(cluster, all_but(cluster, {1}), 50ms, CONVOKE_ERROR_PEER_LOST, {1});
  CHECK_THAT(failure.error.message, contains("has probably died"));
}

TEST_CASE("a rank that closed the group is named promptly") {
  Cluster cluster({.size = 32});
  GENERATE(false, true) ? cluster[11].close_group(kWorld) : cluster.leave(11);
  cluster[0].report(kWorld, {closed, receive(), {11}});
  const Failure failure =
      expect_failure(cluster, all_but(cluster, {11}), 30ms, CONVOKE_ERROR_PEER_LOST, {11});
  CHECK_THAT(failure.error.message, contains("has left the communicator"));
}

TEST_CASE("a broken connection between live ranks is a failure") {
  Cluster cluster({});
  cluster[0].report(kWorld, {closed, receive(), {3}, "connection reset by peer"});
  CHECK(expect_failure(cluster, cluster.everyone(), 30ms, CONVOKE_ERROR_PEER_LOST, {3})
            .error.message ==
        "rank 3 (node-0, pid 4003) is alive, but its connection to rank 0 (node-0, pid 4000) broke "
        "during recv (int32, 4 elements, tag 7): connection reset by peer");
}

TEST_CASE("ranks that exit because the group failed are not blamed") {
  Cluster cluster({.size = 16, .seed = GENERATE(range(0U, 50U)), .longest_delay = 20ms});
  for (const int rank : cluster.everyone()) {
    // Its data connections close before any news can travel.
    cluster.observer(rank).after_failure = [&cluster, rank] {
      cluster.kill(rank);
      for (const int peer : cluster.everyone()) {
        cluster.schedule(peer, 0ms, [&cluster, rank, peer] {
          cluster[peer].report(kWorld, {closed, receive(), {rank}});
        });
      }
    };
  }
  cluster[6].announce(kWorld, abort_by(6));
  expect_failure(cluster, cluster.everyone(), 200ms, CONVOKE_ERROR_ABORTED, {6});
}

TEST_CASE("a deadline names the rank that holds the call up") {
  Cluster cluster({});
  for (const int rank : cluster.everyone()) cluster.observer(rank).call(broadcast());
  cluster.run_for(32s);
  std::string cause;
  Duration limit = 500ms;
  SECTION("absent") {
    cause = "is alive but has not made this call; its last was broadcast #1, 31 s ago";
    limit = 10ms;
  }
  SECTION("stopped") {
    cluster.stop(5);
    cause = "is stopped: its host answers, but the process does not";
  }
  SECTION("unreachable") {
    cluster.partition({5});
    cause = "is unreachable: its host does not answer";
  }
  const Ranks others = all_but(cluster, {5});
  stall_in_ring(cluster, others, allreduce(), deadline);
  const Failure failure = expect_failure(cluster, others, limit, CONVOKE_ERROR_TIMEOUT, {5});
  CHECK(failure.error.message ==
        "rank 5 (node-1, pid 4005) " + cause + ". The other 7 ranks are waiting");
  CHECK(failure.first_sequence == 2);
}

TEST_CASE("a deadline names every absent rank") {
  Cluster cluster({});
  cluster.stop(0);
  stall_in_ring(cluster, all_but(cluster, {0, 3, 4}), allreduce(), deadline);
  const Failure failure =
      expect_failure(cluster, all_but(cluster, {0}), 500ms, CONVOKE_ERROR_TIMEOUT, {0, 3, 4});
  CHECK_THAT(failure.error.message,
             contains("; rank 3 (node-0, pid 4003), rank 4 (node-1, pid 4004) are alive but have "
                      "not made this call. The other 5 ranks are waiting"));
}

TEST_CASE("a deadline follows the chain of waiting") {
  Cluster cluster({.size = 4});
  FailureReport report{deadline, receive(), {1}};
  Ranks at_fault = {3};
  std::string words;
  SECTION("through receives") {
    cluster.observer(1).doing.waiting_for = {2};
    cluster.observer(2).doing.waiting_for = {3};
    words =
        "has not made the matching call. That holds up recv (int32, 4 elements, tag 7) on rank 0";
  }
  SECTION("through an earlier collective") {
    cluster.observer(0).call(broadcast());
    cluster.observer(1).call(broadcast(), {2});
    cluster.observer(2).call(broadcast(), {3});
    report.call = cluster.observer(0).call(allreduce(), {1});
    words = "has not made this call";
  }
  SECTION("to a rank that waits for one in the collective") {
    for (const int rank : {0, 1, 2})
      report.call = cluster.observer(rank).call(allreduce(), {rank + 1});
    cluster.observer(3).doing.waiting_for = {1};
    words = "has not made this call, and it is blocked in another call";
  }
  SECTION("round a circle of receives") {
    cluster.observer(1).doing.waiting_for = {0};
    at_fault = {1};
    words = "the ranks wait for each other";
  }
  SECTION("from any source") {
    report.ranks = {};
    cluster.observer(1).doing.waiting_for = cluster.observer(2).doing.waiting_for = {0};
    words = "has not made the matching call";
  }
  cluster[0].report(kWorld, report);
  const Failure failure =
      expect_failure(cluster, cluster.everyone(), 10ms, CONVOKE_ERROR_TIMEOUT, at_fault);
  CHECK_THAT(failure.error.message, contains(words));
}

TEST_CASE("a rank that has not created a subgroup is named in its numbering") {
  Cluster cluster({});
  Observer& waiting = cluster.open(0, 2, {0, 5});
  cluster[0].report(2, {deadline, waiting.call(allreduce(), {1}), {1}});
  CHECK(expect_failure(cluster, {0}, 10ms, CONVOKE_ERROR_TIMEOUT, {1}, 2).error.message ==
        "rank 1 (node-1, pid 4005) is alive but has not created this communicator. The other rank "
        "is waiting");
}

TEST_CASE("a failure comes in time even if the coordinator stops") {
  Cluster cluster({});
  cluster.stop(5);
  stall_in_ring(cluster, all_but(cluster, {5}), allreduce(), deadline);
  cluster.run_for(100ms);
  cluster.stop(0);
  cluster.run_for(600ms);
  for (const int rank : all_but(cluster, {0, 5})) {
    const std::optional<Failure>& failure = cluster.observer(rank).failure;
    REQUIRE(failure);
    CHECK(failure->error.status == CONVOKE_ERROR_TIMEOUT);
    CHECK(failure->error.ranks_at_fault == Ranks{0, 5});
  }
}

TEST_CASE("a mismatch blames the minority, and shows both calls") {
  Cluster cluster({.size = 4});
  Call odd = allreduce();
  std::string words;
  SECTION("count") {
    odd.count = 7;
    words = "allreduce #1 (float32 sum, 7 elements)";
  }
  SECTION("operation") {
    odd = broadcast();
    words = "broadcast #1 (int32, 4 elements, root 0)";
  }
  SECTION("refusal") {
    odd = {.operation = Operation::allreduce, .flags = Call::kRefused};
    words = "allreduce #1 (refused for its arguments)";
  }
  const FailureReport::Kind kind = GENERATE(mismatch, slow, deadline);
  for (const int rank : {1, 2, 3}) cluster.observer(rank).call(allreduce(), {0});
  cluster[0].report(kWorld, {kind, cluster.observer(0).call(odd, {1}), {1}});
  const Failure failure =
      expect_failure(cluster, cluster.everyone(), 50ms, CONVOKE_ERROR_MISMATCH, {0});
  CHECK(failure.error.message == "rank 0 (node-0, pid 4000) called " + words +
                                     ", but rank 1, rank 2, rank 3 called allreduce #1 (float32 "
                                     "sum, 1024 elements)");
  CHECK(failure.first_sequence == 1);
}

TEST_CASE("a mismatch waits a little for the ranks that decide who is odd") {
  Cluster cluster({.size = 4});
  cluster.observer(1).call(allreduce(), {0});
  cluster[0].report(kWorld, {mismatch, cluster.observer(0).call(allreduce(7), {1}), {1}});
  cluster.run_for(100ms);
  for (const int rank : {2, 3}) cluster.observer(rank).call(allreduce(), {0});
  expect_failure(cluster, cluster.everyone(), 200ms, CONVOKE_ERROR_MISMATCH, {0});
}

TEST_CASE("two ranks that both wait as non-roots are both at fault") {
  Cluster cluster({.size = 2});
  cluster.observer(1).call(broadcast(0), {0});
  cluster[0].report(kWorld, {slow, cluster.observer(0).call(broadcast(1), {1}), {1}});
  CHECK(expect_failure(cluster, {0, 1}, 50ms, CONVOKE_ERROR_MISMATCH, {0, 1}).error.message ==
        "rank 0 (node-0, pid 4000) called broadcast #1 (int32, 4 elements, root 1), but rank 1 "
        "(node-0, pid 4001) called broadcast #1 (int32, 4 elements, root 0)");
}

TEST_CASE("a mismatch that the calls do not show is still explained") {
  Cluster cluster({.size = 3});
  Call theirs = allreduce();
  std::string words =
      "sent a message in allreduce #1 (float32 sum, 1024 elements) that does not "
      "fit allreduce #1 (float32 sum, 1024 elements) on rank 0 (node-0, pid 4000): "
      "it sent 8 bytes";
  SECTION("by the reporter") {}
  SECTION("by the hash") {
    theirs.detail = 99;
    words = ": the counts or the algorithm differ";
  }
  cluster.observer(1).call(allreduce(), {0});
  cluster.observer(2).call(theirs);
  const Call ours = cluster.observer(0).call(allreduce(), {2});
  cluster[0].report(kWorld, {mismatch, ours, {2}, "it sent 8 bytes"});
  CHECK_THAT(expect_failure(cluster, {0, 1, 2}, 10ms, CONVOKE_ERROR_MISMATCH, {2}).error.message,
             contains(words));
}

TEST_CASE("a rank that made another call and left gives a mismatch") {
  Cluster cluster({.size = 16});
  cluster.observer(5).call(broadcast(5));
  GENERATE(false, true) ? cluster[5].close_group(kWorld) : cluster.leave(5);
  Call call;
  for (const int rank : all_but(cluster, {5})) call = cluster.observer(rank).call(allreduce(), {5});
  cluster[0].report(kWorld, {GENERATE(closed, mismatch), call, {5}});
  const Failure failure =
      expect_failure(cluster, all_but(cluster, {5}), 50ms, CONVOKE_ERROR_MISMATCH, {5});
  CHECK_THAT(failure.error.message, contains("called broadcast #1"));
}

TEST_CASE("a slow call logs whom it waits for, and at length warns") {
  static std::vector<std::pair<convoke_log_level, std::string>> lines;
  lines.clear();
  set_log_callback(
      [](void*, convoke_log_level level, const char* line) { lines.emplace_back(level, line); },
      nullptr, CONVOKE_LOG_INFO);
  Cluster cluster({.size = 3});
  Call call;
  for (const int rank : {0, 1}) call = cluster.observer(rank).call(allreduce(), {rank + 1});
  for (Duration waited = 1s; waited <= 32s; waited *= 2) {
    for (const int rank : {0, 1}) cluster[rank].report(kWorld, {slow, call, {rank + 1}});
    cluster.run_for(waited);
  }
  set_log_callback(nullptr, nullptr, CONVOKE_LOG_INFO);

  expect_no_failure(cluster, cluster.everyone(), 1s);
  REQUIRE(lines.size() == 12);
  for (size_t i = 0; i < lines.size(); ++i) {
    CHECK(lines[i].first == (i < 10 ? CONVOKE_LOG_INFO : CONVOKE_LOG_WARNING));
    CHECK(lines[i].second ==
          text("allreduce #1 (float32 sum, 1024 elements) has waited for {} s: rank 2 (node-0, pid "
               "4002) is alive but has not made this call. The other 2 ranks are waiting",
               1 << i / 2));
  }
}

}  // namespace
}  // namespace convoke::simulation
