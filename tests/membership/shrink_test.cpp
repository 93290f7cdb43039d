#include "membership/messages.hpp"
#include "scenario.hpp"

namespace convoke::simulation {
namespace {

const ShrinkResult& result_on(Cluster& cluster, int member, Time end, GroupId group) {
  const std::optional<ShrinkResult>& result = cluster.observer(member, group).shrunk;
  REQUIRE(cluster.run_until([&] { return result.has_value(); }, end - cluster.now()));
  return *result;
}

// Checks that `members` get a group of just themselves within `limit`, and opens it.
GroupId expect_survivors(Cluster& cluster, const Ranks& members, Duration limit,
                         GroupId group = kWorld) {
  const Time end = cluster.now() + limit;
  std::set<GroupId> ids;
  for (const int member : members) {
    INFO("on member " << member);
    const ShrinkResult& result = result_on(cluster, member, end, group);
    if (const auto* error = std::get_if<Error>(&result)) FAIL(error->message);
    REQUIRE(std::get<Survivors>(result).members == members);
    ids.insert(std::get<Survivors>(result).id);
  }
  REQUIRE(ids.size() == 1);
  for (const int member : members) cluster.open(member, *ids.begin(), members);
  return *ids.begin();
}

Error expect_error(Cluster& cluster, const Ranks& members, Duration limit, convoke_status status) {
  const Time end = cluster.now() + limit;
  for (const int member : members) {
    INFO("on member " << member);
    const auto* error = std::get_if<Error>(&result_on(cluster, member, end, kWorld));
    REQUIRE(error != nullptr);
    REQUIRE(error->status == status);
  }
  return std::get<Error>(*cluster.observer(members[0]).shrunk);
}

void shrink_all(Cluster& cluster, const Ranks& members, const Ranks& exclude = {}) {
  for (const int member : members) cluster.shrink(member, kWorld, exclude);
}

TEST_CASE("a group shrinks within milliseconds of each kill, down to one") {
  Cluster cluster({.host_of = [](int member) { return member == 7 ? 0 : member / 2 % 3; }});
  Ranks members = cluster.everyone();
  GroupId group = kWorld;
  while (members.size() > 1) {
    cluster.kill(members[0]);
    members.erase(members.begin());
    for (const int member : members) cluster.shrink(member, group);
    const GroupId parent = std::exchange(group, expect_survivors(cluster, members, 70ms, group));
    for (const int member : members) cluster[member].close_group(parent);
    expect_no_failure(cluster, members, 10ms, group);
  }
}

TEST_CASE("a rank that nobody can dial is dropped soon after its death") {
  Cluster cluster({.can_dial = [](int, int to) { return to != 1; }});
  cluster.kill(1);
  shrink_all(cluster, all_but(cluster, {1}));
  expect_survivors(cluster, all_but(cluster, {1}), 200ms);
}

TEST_CASE("a refusal is no proof of death, so a survivor without a majority must give its word") {
  Cluster cluster({.size = 4});
  GENERATE(false, true) ? cluster.reject({0, 1}) : (cluster.kill(0), cluster.kill(1));
  shrink_all(cluster, {2, 3});
  const Error error = expect_error(cluster, {2, 3}, 700ms, CONVOKE_ERROR_EXCLUDED);
  CHECK_THAT(error.message, contains("pass rank 0, rank 1 in `exclude`"));

  cluster.shrink(2, kWorld, {0, 1});
  cluster.run_for(100ms);
  cluster.shrink(3, kWorld, {0, 1});
  expect_survivors(cluster, {2, 3}, 10ms);
}

TEST_CASE("a witness on the host is proof, though it is neither a neighbour nor in the group") {
  Cluster cluster({.size = 16, .host_of = [](int member) { return member == 11 ? 0 : member; }});
  for (const int member : {0, 1}) cluster.open(member, 2, {0, 1});
  cluster.kill(0);
  cluster.shrink(1, 2);
  expect_survivors(cluster, {1}, 70ms, 2);
}

TEST_CASE("a rank that a firewall made seem dead learns of a decision before its host's deaths") {
  using namespace membership;
  Cluster cluster({.size = 4, .host_of = [](int member) { return member / 3; }});
  const Version last = {UINT32_MAX, static_cast<uint32_t>(Presence::refused)};
  const Announcement refusal = {1, last, 3, MemberState{Presence::refused}};
  for (const int member : {0, 2, 3}) cluster[member].on_frame(member == 3 ? 0 : 3, encode(refusal));
  shrink_all(cluster, {0, 2, 3});
  expect_survivors(cluster, {0, 2, 3}, 1s);

  // Rank 1 sees these two end. It would win a tie with rank 3, which has gone on.
  cluster.kill(0);
  cluster.kill(2);
  cluster.run_for(100ms);
  cluster.shrink(1);
  CHECK_THAT(expect_error(cluster, {1}, 70s, CONVOKE_ERROR_EXCLUDED).message,
             contains("was dropped"));
}

TEST_CASE("a side that was cut off learns of a decision before the deaths of those who made it") {
  Cluster cluster({.size = 5, .peer_timeout = 2s});
  cluster.partition({3, 4});
  cluster.run_for(3s);
  shrink_all(cluster, {3, 4});
  expect_error(cluster, {3, 4}, 2s, CONVOKE_ERROR_EXCLUDED);
  shrink_all(cluster, {3, 4});  // their ballot is now the higher
  shrink_all(cluster, {0, 1, 2});
  REQUIRE(cluster.run_until([&] { return cluster.observer(0).shrunk.has_value(); }, 1s));

  // Rank 0 has gone on. Its acceptors never hear so, and leave.
  cluster.heal();
  cluster.run_for(0ms);
  cluster.stop(0);
  for (const int member : {1, 2}) cluster.leave(member);
  cluster.run_for(1s);
  shrink_all(cluster, {3, 4});
  expect_error(cluster, {3, 4}, 10s, CONVOKE_ERROR_EXCLUDED);
}

TEST_CASE("a healthy group shrinks, and its members are told to join in") {
  Cluster cluster({});
  cluster.observer(2).call(allreduce());
  cluster.shrink(2, kWorld, {6});
  const Failure failure =
      expect_failure(cluster, cluster.everyone(), 5ms, CONVOKE_ERROR_ABORTED, {2});
  CHECK(failure.first_sequence == 2);
  cluster.run_for(100s);  // innocent ranks are waited for
  shrink_all(cluster, all_but(cluster, {2, 6}));
  expect_survivors(cluster, all_but(cluster, {6}), 10ms);

  cluster.shrink(6, kWorld, GENERATE(Ranks{}, Ranks{6}));
  expect_error(cluster, {6}, 5ms, CONVOKE_ERROR_EXCLUDED);
  cluster.shrink(2);
  expect_error(cluster, {2}, 0ms, CONVOKE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("a rank that aborted survives, however late it is") {
  Cluster cluster({});
  cluster[3].announce(kWorld, abort_by(3));
  cluster.run_for(5ms);
  shrink_all(cluster, all_but(cluster, {3}));
  cluster.run_for(100s);
  cluster.shrink(3);
  expect_survivors(cluster, cluster.everyone(), 10ms);
}

TEST_CASE("a rank that missed a deadline has a short grace") {
  Cluster cluster({.peer_timeout = 2s});
  const Ranks others = all_but(cluster, {5});
  stall_in_ring(cluster, others, allreduce(), FailureReport::Kind::deadline);
  expect_failure(cluster, others, 10ms, CONVOKE_ERROR_TIMEOUT, {5});
  shrink_all(cluster, others);
  SECTION("and takes it") {
    cluster.run_for(300ms);
    cluster.shrink(5);
    expect_survivors(cluster, cluster.everyone(), 10ms);
  }
  SECTION("and is dropped") {
    const GroupId group = expect_survivors(cluster, others, 600ms);
    cluster.stop(5);
    expect_no_failure(cluster, others, 10s, group);
  }
}

TEST_CASE("a stopped rank that wakes after a shrink is excluded") {
  Cluster cluster({.size = GENERATE(2, 3, 16), .peer_timeout = 2s});
  const Ranks others = all_but(cluster, {1});
  cluster.stop(1);
  expect_failure(cluster, others, 3s, CONVOKE_ERROR_PEER_LOST, {1});
  shrink_all(cluster, others);
  const GroupId group = expect_survivors(cluster, others, 600ms);
  const int ending = GENERATE(0, 1, 2);
  for (const int member : others) {
    cluster[member].close_group(kWorld);
    if (ending == 1) cluster.leave(member);
    if (ending == 2) cluster.kill(member);
  }
  cluster.run_for(1min);
  cluster.shrink(1);  // before it has read anything
  cluster.resume(1);
  const Error error = expect_error(cluster, {1}, 10ms, CONVOKE_ERROR_EXCLUDED);
  CHECK_THAT(error.message, contains("the others have gone on without it"));
  expect_no_failure(cluster, others, 10s, group);
}

TEST_CASE("a partition leaves one group, which its healing does not disturb") {
  Cluster cluster({.peer_timeout = 5s});
  const Ranks losers = GENERATE(Ranks{0}, Ranks{0, 1, 2}, Ranks{4, 5, 6, 7}, Ranks{1, 3, 5, 7});
  const Ranks winners = all_but(cluster, losers);
  cluster.partition(losers);
  cluster.run_for(6s);
  shrink_all(cluster, cluster.everyone());
  const GroupId group = expect_survivors(cluster, winners, 600ms);
  const Error error = expect_error(cluster, losers, 50ms, CONVOKE_ERROR_EXCLUDED);
  CHECK_THAT(error.message, contains("is not among a majority"));
  expect_no_failure(cluster, winners, 20s, group);
  cluster.heal();
  expect_no_failure(cluster, winners, 20s, group);
}

TEST_CASE("`exclude` lets a minority go on") {
  Cluster cluster({.size = 4});
  cluster.partition({3});
  cluster.shrink(3, kWorld, {0, 1, 2});
  expect_survivors(cluster, {3}, 1ms);
}

TEST_CASE("a shrink outlives its leader") {
  Cluster cluster({.peer_timeout = 2s});
  shrink_all(cluster, all_but(cluster, {7}));
  cluster.run_for(200ms);
  Duration limit = 100ms;
  SECTION("killed") { cluster.kill(0); }
  SECTION("closing the group") { cluster[0].close_group(kWorld); }
  SECTION("stopped") {
    cluster.stop(0);
    limit = 3500ms;
  }
  cluster.shrink(7);
  expect_survivors(cluster, all_but(cluster, {0}), limit);
}

TEST_CASE("the survivors do not wait for a member that closed the group as they agreed") {
  Cluster cluster({.size = 3});
  shrink_all(cluster, cluster.everyone());
  REQUIRE(cluster.run_until([&] { return cluster.observer(0).shrunk.has_value(); }, 10ms));
  cluster[2].close_group(kWorld);
  const Survivors agreed = std::get<Survivors>(*cluster.observer(0).shrunk);
  REQUIRE(agreed.members == cluster.everyone());
  const Observer& next = cluster.open(0, agreed.id, agreed.members);
  CHECK(cluster.run_until([&] { return next.departures.contains(2); }, 200ms));
}

TEST_CASE("a rank that abandons a shrink is not counted in") {
  const int quitter = GENERATE(0, 1);  // the leader, and a voter
  Cluster cluster({.size = 4});
  shrink_all(cluster, {0, 1, 2});
  cluster.run_for(100ms);
  cluster[quitter].abandon_shrink(kWorld);
  expect_error(cluster, {quitter}, 0ms, CONVOKE_ERROR_ABORTED);
  cluster.run_for(10ms);
  cluster.shrink(3);
  cluster.run_for(1s);
  REQUIRE(!cluster.observer(3).shrunk);
  SECTION("until it calls again") {
    cluster.shrink(quitter);
    expect_survivors(cluster, cluster.everyone(), 10ms);
  }
  SECTION("and may leave") {
    cluster[quitter].close_group(kWorld);
    expect_survivors(cluster, all_but(cluster, {quitter}), 50ms);
  }
}

TEST_CASE("a shrink that times out names who is missing, and can be repeated") {
  Cluster cluster({.size = 4});
  for (const int rank : {0, 1, 3}) cluster.shrink(rank, kWorld, {}, 2s);
  cluster.run_for(1999ms);
  CHECK(!cluster.observer(0).shrunk);
  expect_error(cluster, {0, 1, 3}, 30ms, CONVOKE_ERROR_TIMEOUT);
  for (const int rank : {0, 1, 3}) {
    CHECK(std::get<Error>(*cluster.observer(rank).shrunk).message ==
          "rank 2 (node-0, pid 4002) did not join the shrink by the deadline");
  }
  shrink_all(cluster, cluster.everyone());
  expect_survivors(cluster, cluster.everyone(), 10ms);
}

}  // namespace
}  // namespace convoke::simulation
