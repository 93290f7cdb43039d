// What the scenarios have in common.
#pragma once

#include <algorithm>

#include "simulation.hpp"
#include "support/catch.hpp"

namespace convoke::simulation {

using Ranks = std::vector<int>;

inline Call allreduce(uint64_t count = 1024) {
  return {.count = count,
          .operation = Operation::allreduce,
          .dtype = CONVOKE_FLOAT32,
          .op = CONVOKE_SUM};
}

inline Call broadcast(int root = 0) {
  return {.count = 4, .root = root, .operation = Operation::broadcast, .dtype = CONVOKE_INT32};
}

inline Call receive() {
  return {.count = 4, .root = 7, .operation = Operation::recv, .dtype = CONVOKE_INT32};
}

inline Failure abort_by(int rank) {
  return {{CONVOKE_ERROR_ABORTED, text("rank {} aborted", rank), {rank}}};
}

inline Ranks all_but(const Cluster& cluster, const Ranks& others) {
  Ranks ranks = cluster.everyone();
  std::erase_if(ranks, [&](int rank) { return std::count(others.begin(), others.end(), rank); });
  return ranks;
}

// Each of `ranks` enters the call, waits for the rank before it, and reports that.
inline void stall_in_ring(Cluster& cluster, const Ranks& ranks, Call call,
                          FailureReport::Kind kind) {
  const auto previous = [&](int rank) {
    return Ranks{(rank + cluster.size() - 1) % cluster.size()};
  };
  for (const int rank : ranks) call = cluster.observer(rank).call(call, previous(rank));
  for (const int rank : ranks) cluster[rank].report(kWorld, {kind, call, previous(rank)});
}

// Checks that `ranks` all fail within `limit`, for the same culprits. Returns the first's failure.
inline Failure expect_failure(Cluster& cluster, const Ranks& ranks, Duration limit,
                              convoke_status status, const Ranks& at_fault,
                              GroupId group = kWorld) {
  const Time end = cluster.now() + limit;
  for (const int rank : ranks) {
    INFO("on member " << rank);
    const std::optional<Failure>& failure = cluster.observer(rank, group).failure;
    REQUIRE(cluster.run_until([&] { return failure.has_value(); }, end - cluster.now()));
    INFO(failure->error.message);
    REQUIRE(failure->error.status == status);
    REQUIRE(failure->error.ranks_at_fault == at_fault);
    REQUIRE(failure->error.message.starts_with(text("rank {} ", at_fault[0])));
  }
  REQUIRE(cluster.contracts_kept());
  return *cluster.observer(ranks[0], group).failure;
}

inline void expect_no_failure(Cluster& cluster, const Ranks& ranks, Duration span,
                              GroupId group = kWorld) {
  cluster.run_for(span);
  for (const int rank : ranks) {
    const std::optional<Failure>& failure = cluster.observer(rank, group).failure;
    if (failure) FAIL("member " << rank << " failed: " << failure->error.message);
  }
  REQUIRE(cluster.contracts_kept());
}

}  // namespace convoke::simulation
