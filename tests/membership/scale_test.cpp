// Diagnosis in a very large job, on a network and processors that take time.
#include <iostream>

#include "scenario.hpp"

namespace convoke::simulation {
namespace {

using enum FailureReport::Kind;

int large_size() { return sample_size({.sanitized = 1024, .usual = 4096, .soak = 65536}); }

// A data centre: 0.1 to 0.6 ms between any two ranks, and 2.5 Gbit/s for each. A byte takes 3 ns on
// the wire and 10 ns to encode or decode, which is about 3 microseconds for a rank's status.
Options data_centre(int size) {
  return {.size = size,
          .shortest_delay = 100us,
          .longest_delay = 500us,
          .costs = {.handshake = 250us, .frame = 10us, .byte = 13ns}};
}

// Each rank has a full history of calls, as in a real job.
class LargeJob : public Cluster {
 public:
  explicit LargeJob(Options options) : Cluster(std::move(options)) {
    note("the graph is connected");
    for (const int rank : everyone()) {
      for (int call = 0; call < 63; ++call) observer(rank).call(broadcast());
    }
  }

  // The ranks enter one more call. They wait in a ring, and report within `spread` of each other.
  void stall(const Ranks& ranks, FailureReport::Kind kind, Duration spread) {
    for (const int rank : ranks) {
      const Ranks previous = {(rank + size() - 1) % size()};
      const FailureReport report{kind, observer(rank).call(allreduce(), previous), previous};
      schedule(rank, random(spread), [=, this] { (*this)[rank].report(kWorld, report); });
    }
  }

  void note(std::string_view event) {
    std::cout << text("{} ranks: {} after {}; the busiest rank has sent {} bytes\n", size(), event,
                      describe(now() - std::exchange(last_event_, now())), most_bytes_sent());
  }

  // The ranks nearest the coordinator relay nearly two statuses for each rank of the job.
  void expect_named(const Ranks& by, Duration limit, convoke_status status, const Ranks& at_fault,
                    const std::string& words) {
    CHECK_THAT(expect_failure(*this, by, limit, status, at_fault).error.message, contains(words));
    note("all have the failure");
    CHECK(most_bytes_sent() <= size_t{2048} * 2048 + size_t{512} * size());
  }

 private:
  Time last_event_ = kStart;
};

TEST_CASE("in a large job, a dead rank is named and no other", "[scale]") {
  LargeJob job(data_centre(large_size()));
  const int dead = job.size() / 3;
  const Ranks others = all_but(job, {dead});
  job.kill(dead);
  for (const int rank : others) {
    const Call call = job.observer(rank).call(allreduce(), {dead});
    job[rank].report(kWorld, {closed, call, {dead}});
  }
  job.expect_named(others, 100ms, CONVOKE_ERROR_PEER_LOST, {dead}, "has died");
}

TEST_CASE("in a large job, a stopped rank is named and no other", "[scale]") {
  LargeJob job(data_centre(large_size()));
  const int stopped = job.size() / 4;  // near the coordinator, on the way to many others
  const Ranks others = all_but(job, {stopped});
  job.stop(stopped);
  job.stall(others, deadline, 20ms);
  job.expect_named(others, longest_diagnosis(job.size()), CONVOKE_ERROR_TIMEOUT, {stopped},
                   "is stopped");
}

TEST_CASE("in a large job, other faults name the right ranks too", "[scale]") {
  Options options = data_centre(large_size() / 4);
  options.peer_timeout = 4s;
  LargeJob job(options);
  const int odd = job.size() - 7;
  const Ranks others = all_but(job, {odd});
  const Duration limit = longest_diagnosis(job.size());

  SECTION("a late rank, behind a long chain of others") {
    for (int rank = 1; rank < odd; ++rank) job.observer(rank).doing.waiting_for = {rank + 1};
    job[0].report(kWorld, {deadline, job.observer(0).call(allreduce(), {1}), {1}});
    Ranks late = job.everyone();
    late.erase(late.begin(), late.begin() + odd);
    job.expect_named(others, limit, CONVOKE_ERROR_TIMEOUT, late, "have not made this call");
  }
  SECTION("another call, some calls ago") {
    for (const int rank : job.everyone()) {
      job.observer(rank).doing.recent_calls[19].count += rank == odd ? 1 : 0;
    }
    job[5].report(kWorld, {mismatch, job.observer(5).doing.recent_calls[19], {6}});
    job.expect_named(others, limit, CONVOKE_ERROR_MISMATCH, {odd}, "called broadcast #20");
  }
  SECTION("silence") {
    job.stop(odd);
    job.expect_named(others, 5s + limit, CONVOKE_ERROR_PEER_LOST, {odd}, "is stopped");
  }
  SECTION("a coordinator that stops") {
    job.stop(odd);
    job.stall(others, deadline, 1us);
    job.run_for(100ms);
    job.stop(0);
    job.expect_named(all_but(job, {0, odd}), limit, CONVOKE_ERROR_TIMEOUT, {0, odd}, "are stopped");
  }
}

// Each survivor ends with a list of all the others, so this one does not grow with a soak.
TEST_CASE("a large job shrinks", "[scale]") {
  LargeJob job(data_centre(kSanitized ? 512 : 2048));
  const Ranks others = all_but(job, {77});
  job.kill(77);
  for (const int rank : others) job.shrink(rank);
  for (const int rank : others) {
    const std::optional<ShrinkResult>& result = job.observer(rank).shrunk;
    REQUIRE(job.run_until([&] { return result.has_value(); }, 250ms));
    REQUIRE(std::get<Survivors>(*result).members == others);
  }
  job.note("all have shrunk");
}

TEST_CASE("a set of members holds just those, however they are spaced", "[scale]") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Ranks members;
    for (int member = 99; member >= 0; --member) {
      if (member % (1 + round % 5) == 0 && random() % 200 >= static_cast<unsigned>(round)) {
        members.push_back(member);
      }
    }
    const auto set = membership::RangeSet::of(members);
    for (int member = -1; member <= 100; ++member) {
      REQUIRE(set.contains(member) == membership::holds(members, member));
    }
  }
  CHECK(membership::RangeSet::of({3, 11, 19, 27, 35}).ranges.size() == 1);
}

}  // namespace
}  // namespace convoke::simulation
