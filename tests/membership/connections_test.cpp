#include "scenario.hpp"

namespace convoke::simulation {
namespace {

constexpr LaneId kLane = LaneId::collectives;
constexpr GroupId kPair = 2;

bool connects(Cluster& cluster, int a, int b, Duration limit) {
  return cluster.run_until(
      [&] {
        return cluster.observer(a).connections.contains({kLane, b}) &&
               cluster.observer(b).connections.contains({kLane, a});
      },
      limit);
}

bool downward(MemberId from, MemberId to) { return from > to; }

TEST_CASE("every pair connects, whichever direction works") {
  const int size = GENERATE(1, 2, 3, 7, 16);
  const bool reject = GENERATE(false, true);
  Cluster cluster({.size = size, .can_dial = downward, .firewalls_reject = reject});
  for (int a = 0; a < size; ++a) {
    for (int b = a + 1; b < size; ++b) cluster[a].connect(kWorld, kLane, b);
  }
  expect_no_failure(cluster, cluster.everyone(), reject ? 10ms : 60ms);
  for (int rank = 0; rank < size; ++rank) {
    CHECK(static_cast<int>(cluster.observer(rank).connections.size()) == size - 1);
  }
}

TEST_CASE("both ends may ask for one connection") {
  Cluster cluster({});
  cluster[0].connect(kWorld, kLane, 3);
  cluster[3].connect(kWorld, kLane, 0);
  CHECK(connects(cluster, 0, 3, 5ms));
  cluster[0].connect(kWorld, kLane, 3);
  expect_no_failure(cluster, cluster.everyone(), 5s);
}

TEST_CASE("a request to dial back gets round a stopped relay") {
  const int relay = GENERATE(range(1, 16));
  if (relay == 5) return;
  Cluster cluster({.size = 16, .can_dial = downward});
  cluster.stop(relay);
  cluster[0].connect(kWorld, kLane, 5);
  CHECK(connects(cluster, 0, 5, 2s));
}

TEST_CASE("a pair that cannot connect fails the group, with both ends' attempts") {
  Cluster cluster({.can_dial = [](int a, int b) { return a + b != 3 || a * b != 0; },
                   .firewalls_reject = true});
  cluster[0].connect(kWorld, kLane, 3);
  const Failure failure =
      expect_failure(cluster, cluster.everyone(), 20ms, CONVOKE_ERROR_PEER_LOST, {3});
  CHECK(failure.error.message ==
        "rank 3 (node-0, pid 4003) and rank 0 (node-0, pid 4000) cannot connect in either "
        "direction. Dialling rank 3: address 3: rejected. Dialling back: address 0: rejected");
}

TEST_CASE("a rank that is out of descriptors is named, in just the group that needs one") {
  Cluster cluster({.size = 16});
  cluster.use_up_descriptors(5);
  cluster.open(0, kPair, {0, 5});
  Ranks told = {0, 5};
  SECTION("when it dials") {
    cluster.open(5, kPair, {0, 5});
    cluster[5].connect(kPair, kLane, 0);
  }
  SECTION("when it is dialled") {
    cluster.open(5, kPair, {0, 5});
    cluster[0].connect(kPair, kLane, 1);
  }
  SECTION("when it is dialled before it has made the group") {
    cluster[0].connect(kPair, kLane, 1);
    told = {0};
  }
  CHECK(expect_failure(cluster, told, 60ms, CONVOKE_ERROR_SYSTEM, {1}, kPair).error.message ==
        "rank 1 (node-1, pid 4005) cannot go on: address 0: too many open files");
  expect_no_failure(cluster, cluster.everyone(), 70s);
}

TEST_CASE("a rank that cannot make a group fails it for the others") {
  Cluster cluster({});
  cluster[5].announce(kPair, abort_by(1));
  cluster[5].close_group(kPair);
  cluster.open(0, kPair, {0, 5});
  expect_failure(cluster, {0}, 5ms, CONVOKE_ERROR_ABORTED, {1}, kPair);
}

TEST_CASE("a group that is opened late gets what came before") {
  Cluster cluster({.size = 16, .can_dial = downward});
  cluster.open(0, kPair, {5, 0});
  cluster[0].connect(kPair, LaneId::messages, 0);
  cluster.run_for(100s);

  SECTION("a departure") {
    const bool closes = GENERATE(false, true);
    closes ? cluster[0].close_group(kPair) : cluster.kill(0);
    cluster.run_for(2s);
    const Observer& late = cluster.open(5, kPair, {5, 0});
    expect_no_failure(cluster, {5}, 100ms, kPair);
    CHECK(late.connections.contains({LaneId::messages, 1}));
    CHECK(late.departures == std::map<int, bool>{{1, closes}});
  }
  SECTION("a failure") {
    cluster[0].announce(kPair, abort_by(1));
    cluster.run_for(1s);
    cluster.open(5, kPair, {5, 0});
    expect_failure(cluster, {5, 0}, 0ms, CONVOKE_ERROR_ABORTED, {1}, kPair);
    expect_no_failure(cluster, cluster.everyone(), 1s);
  }
}

TEST_CASE("a rank that runs far ahead through subgroups is held back") {
  const int mute = GENERATE(-1, 0, 1);  // the member that cannot dial
  Cluster cluster(
      {.size = 2, .peer_timeout = 2s, .can_dial = [=](int a, int) { return a != mute; }});
  constexpr GroupId kLast = 600;
  for (GroupId group = 2; group <= kLast; ++group) {
    cluster.open(0, group, {0, 1});
    cluster[0].connect(group, kLane, 1);
  }
  cluster.run_for(5s);
  size_t parked = 0;
  for (GroupId group = 2; group <= kLast; ++group) {
    parked += cluster.open(1, group, {0, 1}).connections.size();
  }
  CHECK(parked == 256);
  cluster.run_for(4s);
  for (GroupId group = 2; group <= kLast; ++group) {
    REQUIRE(cluster.observer(1, group).connections.size() == 1);
    REQUIRE(!cluster.observer(0, group).failure);
  }
}

TEST_CASE("a member that closes a group without opening it has left it") {
  Cluster cluster({});
  cluster.open(0, kPair, {0, 3}).call(allreduce(), {1});
  cluster[3].close_group(kPair);
  cluster[0].report(
      kPair, {FailureReport::Kind::closed, cluster.observer(0, kPair).doing.recent_calls[0], {1}});
  const Failure failure = expect_failure(cluster, {0}, 50ms, CONVOKE_ERROR_PEER_LOST, {1}, kPair);
  CHECK_THAT(failure.error.message, contains("has left the communicator"));
}

TEST_CASE("notices for groups that were closed long ago crowd out no others") {
  Cluster cluster({.size = 2});
  for (GroupId group = 100; group < 6000; ++group) {
    for (const int rank : {0, 1}) cluster.open(rank, group, {0, 1});
  }
  for (GroupId group = 100; group < 6000; ++group) {
    for (const int rank : {0, 1}) cluster[rank].close_group(group);
  }
  cluster.run_for(1s);
  cluster.open(0, kPair, {0, 1});
  cluster[0].close_group(kPair);
  cluster.run_for(1s);
  const Observer& late = cluster.open(1, kPair, {0, 1});
  CHECK(cluster.run_until([&] { return late.departures.contains(0); }, 100ms));
}

TEST_CASE("connecting to a rank that has gone gives a prompt failure") {
  const int gone = GENERATE(1, 11);  // a neighbour, and a stranger
  const bool one_way = GENERATE(false, true);
  Cluster cluster({.size = 32, .can_dial = [=](int a, int b) { return !one_way || a > b; }});
  std::string cause = "has left the communicator";
  SECTION("it left") { cluster.leave(gone); }
  SECTION("it died") {
    cluster.kill(gone);
    cause = "has died";
  }
  if (one_way) {
    SECTION("it closed the group") { cluster[gone].close_group(kWorld); }
  }
  cluster.observer(0).call(allreduce(), {gone});
  cluster[0].connect(kWorld, kLane, gone);
  const Failure failure = expect_failure(cluster, all_but(cluster, {gone}), one_way ? 400ms : 100ms,
                                         CONVOKE_ERROR_PEER_LOST, {gone});
  CHECK_THAT(failure.error.message, contains(cause));
  CHECK(failure.first_sequence == 1);
}

TEST_CASE("a connection whose other end has sent and exited still arrives") {
  Cluster cluster({});
  cluster.handshake_lag = GENERATE(10ms, 200ms);
  cluster[0].connect(kWorld, kLane, 1);
  REQUIRE(cluster.run_until([&] { return !cluster.observer(1).connections.empty(); }, 10ms));
  GENERATE(false, true) ? cluster.leave(1) : cluster.kill(1);
  expect_no_failure(cluster, all_but(cluster, {1}), 2s);
  CHECK(cluster.observer(0).connections.size() == 1);
  CHECK(cluster.observer(0).departures.contains(1));
}

TEST_CASE("the last rank learns of every departure, and none is a failure") {
  const bool orderly = GENERATE(false, true);
  Cluster cluster({.size = 32, .peer_timeout = 2s});
  for (const int rank : all_but(cluster, {9})) orderly ? cluster.leave(rank) : cluster.kill(rank);
  expect_no_failure(cluster, {9}, 3s);
  CHECK(cluster.observer(9).departures.size() == 31);
  CHECK(cluster[9].missing_neighbours().empty());
  expect_no_failure(cluster, {9}, 60s);
}

TEST_CASE("a repair that overtakes a goodbye does not make it a death") {
  const int leavers = GENERATE(16, 40);
  const int ranks_per_host = GENERATE(1, 128);
  Cluster cluster(
      {.size = GENERATE(64, 128), .host_of = [=](int m) { return m / ranks_per_host; }});
  for (int rank = 1; rank <= leavers; ++rank) cluster.leave(rank);
  cluster.run_for(3s);
  std::map<int, bool> all_orderly;
  for (int rank = 1; rank <= leavers; ++rank) all_orderly[rank] = true;
  for (int rank = leavers + 1; rank <= cluster.size(); ++rank) {
    REQUIRE(cluster.observer(rank % cluster.size()).departures == all_orderly);
  }
}

TEST_CASE("two strangers still talk when everyone else has gone") {
  const bool one_way = GENERATE(false, true);
  const bool orderly = GENERATE(false, true);
  Cluster cluster({.size = 64, .can_dial = [=](int a, int b) { return !one_way || a > b; }});
  for (const int rank : {3, 40}) cluster.open(rank, kPair, {3, 40});
  for (const int rank : all_but(cluster, {3, 40})) {
    orderly ? cluster.leave(rank) : cluster.kill(rank);
  }
  cluster[3].announce(kPair, abort_by(0));
  expect_failure(cluster, {40}, one_way ? 700ms : 200ms, CONVOKE_ERROR_ABORTED, {0}, kPair);
}

}  // namespace
}  // namespace convoke::simulation
