#include "reports.hpp"
#include "status/formats.hpp"
#include "support/catch.hpp"

namespace convoke::status {
namespace {

PathSample& path_of(Report& report, int rank) { return sample_of(report, rank).paths.at(0); }

void stall(Report& report, int rank, int peer) {
  Sample& sample = sample_of(report, rank);
  sample.is_in_call = true;
  sample.stalled_for = 5s;
  sample.waiting_for = {peer};
}

TEST_CASE("stragglers come worst first, and those that wait for them are not blamed") {
  Report report = healthy(4, 2);
  CHECK(judge(report).health == CONVOKE_HEALTH_GOOD);
  make_late(report, 2, 2s);
  make_late(report, 5);
  const Verdict verdict = judge(report);
  CHECK(verdict.stragglers == std::vector{5, 2});
  CHECK(verdict.message ==
        "Rank 5 (node-2, pid 1005), rank 2 (node-1, pid 1002) compute slowly, and the others wait "
        "50% of their time for them.");
}

TEST_CASE("a rank that seems to compute is no straggler") {
  Report report = healthy(4, 1);
  make_late(report, 2);
  SECTION("if nobody waits for it") { sample_of(report, 3).waited_for = {{0, 5s}}; }
  SECTION("if it only makes calls that are too small to time") {
    sample_of(report, 2).calls = 2'000'000;
  }
  SECTION("if most of the others wait only for each other") {
    sample_of(report, 0).waited_for = {{1, 5s}};
  }
  SECTION("in the job's first moments") {
    for (int rank = 0; rank < 4; ++rank) sample_of(report, rank).span = 1s;
  }
  CHECK(judge(report).health == CONVOKE_HEALTH_GOOD);
}

TEST_CASE("a slow path names the end that all such paths share, or else both ends") {
  Report report = healthy(5, 1);
  path_of(report, 2).counters.backlogged = 9s;
  Verdict verdict = judge(report);
  CHECK(verdict.health == CONVOKE_HEALTH_SLOW_LINK);
  CHECK_THAT(verdict.message,
             contains("The link between eth0 of node-2 and eth0 of node-3 is slow"));

  path_of(report, 1).counters.backlogged = 9s;
  verdict = judge(report);
  CHECK(verdict.interface == Interface{"node-2", "eth0"});
  CHECK(verdict.peer_interface == Interface());
  CHECK(verdict.stragglers.empty());
}

TEST_CASE("a slow path is no fault") {
  Report report = healthy(5, 1);
  path_of(report, 2).counters.backlogged = 9s;
  SECTION("between sites") { path_of(report, 2).is_far = true; }
  SECTION("if it carries that much more") { path_of(report, 2).counters.bytes *= 9; }
  SECTION("if its receiver leaves the data unread") {
    PathSample back = path_of(report, 3);
    back.peer = 2;
    back.peer_address = address_of(2);
    back.counters = {.unread = 9s};
    sample_of(report, 3).paths.push_back(back);
  }
  SECTION("if the ranks hardly wait") {
    for (int rank = 0; rank < 5; ++rank) sample_of(report, rank).waiting = 1s;
  }
  CHECK(judge(report).health == CONVOKE_HEALTH_GOOD);
}

TEST_CASE("a rail that is set aside is a fault if all paths of just one host avoid it") {
  Report report = healthy(5, 1);
  const std::string slow = GENERATE("one path", "one host", "every host");
  for (int rank = 0; rank < 5; ++rank) {
    PathSample second = path_of(report, rank);
    second.interface = "eth1";
    second.own_address.bytes[0] = second.peer_address.bytes[0] = 1;
    if (rank == 0 || (rank == 4 && slow == "one host") || slow == "every host") {
      second.counters = {};
      second.set_aside = 10s;
      second.forgone_bytes = 10'000'000;
    }
    sample_of(report, rank).paths.push_back(second);
  }
  CHECK(judge(report).interface ==
        (slow == "one host" ? Interface{"node-0", "eth1"} : Interface()));
}

TEST_CASE("only packets that were really lost count") {
  Report report = healthy(5, 1);
  path_of(report, 1).counters.retransmissions = path_of(report, 2).counters.retransmissions = 3500;
  CHECK_THAT(judge(report).message, contains("Interface eth0 of node-2 loses packets: 5.0%"));
  path_of(report, 1).counters.needless = path_of(report, 2).counters.needless = 3400;
  CHECK(judge(report).health == CONVOKE_HEALTH_GOOD);
}

TEST_CASE("a stuck call is followed to the end of its chain, or round its circle") {
  Report report = healthy(3, 1);
  stall(report, 0, 1);
  stall(report, 1, 2);
  CHECK(judge(report).waiting_for == std::vector{2});
  CHECK_THAT(judge(report).message,
             contains("rank 2 (node-2, pid 1002) is alive but has not made the call"));
  stall(report, 2, 0);
  CHECK(judge(report).waiting_for == std::vector{0, 1, 2});
  CHECK_THAT(judge(report).message, contains("wait for each other"));
}

TEST_CASE("peers that do not exist are ignored") {
  Report report = healthy(3, 1);
  stall(report, 0, 77);
  sample_of(report, 1).waited_for = {{-5, 5s}};
  sample_of(report, 1).quiet_peers = {{99}};
  path_of(report, 2).peer = 1 << 30;
  mark_unreachable(report);
  CHECK(judge(report).health == CONVOKE_HEALTH_GOOD);
}

TEST_CASE("a job of thousands is summarised, with only its outliers") {
  Report report = healthy(kSanitized ? 64 : 1024, 8);
  make_late(report, 300);
  report.ranks[300].host_name = "\033[2Jnode";
  path_of(report, 17).counters.retransmissions = 2000;
  const std::string table = tool::to_table({"1f", report, judge(report)});
  CAPTURE(table);
  CHECK(std::ranges::count(table, '\n') < 15);
  CHECK_THAT(table, contains("Rank 300 (?[2Jnode, pid 1300) computes slowly"));
  CHECK_THAT(table, contains("Waiting: 50% is typical"));
  CHECK_THAT(table, contains("\n?[2Jnode   300  after allreduce #100"));
  CHECK_THAT(table, contains("\nnode-2      17  "));
}

}  // namespace
}  // namespace convoke::status
