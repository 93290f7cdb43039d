// What the protocol costs at 256 members. One flood is a frame each way on every link.
#include "scenario.hpp"

namespace convoke::simulation {
namespace {

constexpr size_t kSize = 256;
constexpr size_t kFlood = kSize * 9;

TEST_CASE("traffic stays modest at 256 members", "[traffic]") {
  Cluster cluster({.size = kSize});
  CHECK(cluster.traffic.dials == kFlood / 2);
  CHECK(cluster.traffic.frames == 0);
  cluster.run_for(1100ms);
  cluster.traffic = {};
  const Ranks others = all_but(cluster, {77});
  size_t most_floods = 0;
  size_t most_dials = 0;

  SECTION("idle") {
    cluster.run_for(10s);
    CHECK(cluster.traffic.timers <= 10 * 2 * kSize);
    most_floods = 10;
  }
  SECTION("everyone reports a slow call") {
    stall_in_ring(cluster, others, allreduce(), FailureReport::Kind::slow);
    expect_no_failure(cluster, others, 800ms);
    most_floods = 10;
  }
  SECTION("everyone reports a deadline") {
    stall_in_ring(cluster, others, allreduce(), FailureReport::Kind::deadline);
    expect_failure(cluster, others, 20ms, CONVOKE_ERROR_TIMEOUT, {77});
    most_floods = 15;
  }
  SECTION("a kill and a shrink") {
    cluster.kill(77);
    for (const int rank : others) cluster.shrink(rank);
    cluster.run_for(30ms);
    for (const int rank : others) REQUIRE(cluster.observer(rank).shrunk);
    most_floods = 20;
    most_dials = 15;
  }
  SECTION("everyone closes the group") {
    for (const int rank : cluster.everyone()) cluster[rank].close_group(kWorld);
    cluster.run_for(800ms);
    most_floods = 5;
  }
  SECTION("everyone goes") {
    const bool orderly = GENERATE(true, false);
    const Duration spread = GENERATE(10ms, 800ms);
    for (const int rank : cluster.everyone()) {
      cluster.schedule(cluster.random(spread), [&cluster, rank, orderly] {
        orderly ? cluster.leave(rank) : cluster.kill(rank);
      });
    }
    cluster.run_for(1s);
    most_floods = orderly ? 3 : 20;
    most_dials = orderly ? kFlood / 4 : kFlood;
  }
  CHECK(cluster.traffic.frames <= most_floods * kFlood);
  CHECK(cluster.traffic.dials <= most_dials);
}

}  // namespace
}  // namespace convoke::simulation
