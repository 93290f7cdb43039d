// What `convoke status` shows, through the C ABI.
#include <unistd.h>

#include <memory>

#include "support.hpp"

namespace convoke::test {
namespace {

class Status {
 public:
  explicit Status(const convoke_comm* comm) {
    ok(convoke_job_status_create(comm, &handle));
    ok(convoke_job_status_verdict(handle, &verdict));
  }
  Status(const Status&) = delete;
  ~Status() { convoke_job_status_destroy(handle); }

  convoke_rank_status rank(int number) const {
    convoke_rank_status figures = CONVOKE_RANK_STATUS_INIT;
    ok(convoke_job_status_rank(handle, number, &figures));
    return figures;
  }

  convoke_job_status* handle = nullptr;
  convoke_verdict verdict = CONVOKE_VERDICT_INIT;
};

TEST_CASE("a job's status has each rank's figures, and the rank that a subgroup's call needs") {
  Ranks ranks(3);
  ranks.prove_usable();
  Ranks pair = ranks.subgroup({2, 1});
  Request waiting;
  ok(convoke_barrier(pair[1], &waiting.options));
  eventually([&] {
    linger();
    const Status status(ranks[0]);
    return status.verdict.health == CONVOKE_HEALTH_STUCK &&
           status.rank(2).state == CONVOKE_RANK_RUNNING;
  });

  const Status status(pair[0]);
  REQUIRE(status.verdict.rank_count == 3);
  REQUIRE(status.verdict.waiting_for_count == 1);
  CHECK(status.verdict.waiting_for[0] == 2);
  CHECK_THAT(status.verdict.message, contains("stuck in barrier #1"));
  CHECK(std::string(status.verdict.interface_name).empty());
  CHECK(status.rank(1).flags == CONVOKE_RANK_IN_CALL);
  CHECK(status.rank(1).stalled_seconds >= 2);
  CHECK(status.rank(1).waiting_share > status.rank(2).waiting_share);
  CHECK(status.rank(2).flags == 0);
  CHECK(status.rank(2).pid == ::getpid());

  convoke_rail_status rail = CONVOKE_RAIL_STATUS_INIT;
  REQUIRE(status.rank(0).rail_count == 1);
  ok(convoke_job_status_rail(status.handle, 0, 0, &rail));
  CHECK(rail.transport == CONVOKE_TRANSPORT_SHM);
  CHECK(rail.bits_per_second > 0);

  convoke_rank_status figures = CONVOKE_RANK_STATUS_INIT;
  check_invalid(convoke_job_status_rank(status.handle, 3, &figures), "rank 3");
  check_invalid(convoke_job_status_rail(status.handle, 0, 1, &rail), "rail is 1");
  check_invalid(convoke_job_status_verdict(nullptr, nullptr), "status is null");
  check_invalid(convoke_job_status_create(ranks[0], nullptr), "status is null");

  ok(convoke_barrier(pair[0], nullptr));
  ok(waiting.wait());
}

TEST_CASE("a job has failed until a shrink has replaced its communicator") {
  Ranks ranks(3);
  ranks.destroy(2);
  CHECK(convoke_barrier(ranks[0], nullptr) == CONVOKE_ERROR_PEER_LOST);
  CHECK(Status(ranks[0]).verdict.health == CONVOKE_HEALTH_FAILED);

  Ranks survivors = Ranks::empty(2);
  in_threads(2, [&](int rank) {
    ok(convoke_comm_shrink(ranks[rank], nullptr, 0, nullptr, &survivors[rank]));
  });
  survivors.prove_usable();
  const Status status(survivors[0]);
  CHECK(status.verdict.health != CONVOKE_HEALTH_FAILED);
  CHECK(status.rank(2).state == CONVOKE_RANK_LEFT);
}

}  // namespace
}  // namespace convoke::test
