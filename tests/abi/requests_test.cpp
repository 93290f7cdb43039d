// Asynchronous calls.
#include <array>
#include <atomic>
#include <utility>

#include "support.hpp"

namespace convoke::test {
namespace {

// Records a request's completion.
struct Witness {
  void watch(convoke_request* request) { ok(convoke_request_on_completion(request, record, this)); }

  convoke_status await() const {
    eventually([&] { return calls > 0; });
    return status;
  }

  static void record(void* context, convoke_status status) {
    auto* witness = static_cast<Witness*>(context);
    witness->status = status;
    ++witness->calls;
  }

  std::atomic<convoke_status> status = CONVOKE_PENDING;
  std::atomic<int> calls = 0;
};

// A sum that rank 0 has begun, and that stays pending until rank 1 joins.
struct HalfMadeSum {
  HalfMadeSum() { ok(sum.issue(ranks[0], &request.options)); }
  void join() { ok(sum.issue(ranks[1], nullptr)); }

  Random random{1};
  Collective sum{{.count = 100'003}, 2, random};
  Witness witness;
  Ranks ranks{2};
  Request request;
};

TEST_CASE_METHOD(HalfMadeSum, "tests and timed waits leave a request pending") {
  CHECK(convoke_request_test(request.handle) == CONVOKE_PENDING);
  CHECK(convoke_request_wait(request.handle, 0) == CONVOKE_PENDING);
  const auto start = std::chrono::steady_clock::now();
  CHECK(convoke_request_wait(request.handle, 30) == CONVOKE_PENDING);
  CHECK(std::chrono::steady_clock::now() - start >= std::chrono::milliseconds(30));
  CHECK(result_of(request.handle).status == CONVOKE_PENDING);
  CHECK(result_of(request.handle).message.empty());

  join();
  eventually([&] { return convoke_request_test(request.handle) != CONVOKE_PENDING; });
  CHECK(request.wait().status == CONVOKE_OK);
  CHECK(result_of(request.handle).message.empty());
  sum.verify(0);
}

TEST_CASE_METHOD(HalfMadeSum, "several threads may wait for one request") {
  CHECK_NOTHROW(in_threads(4, [&](int thread) {
    if (thread == 0) return linger(), join();
    ok(request.wait());
    sum.verify(0);
  }));
}

TEST_CASE_METHOD(HalfMadeSum, "a callback runs once, after the result is in place") {
  witness.watch(request.handle);
  check_invalid(convoke_request_on_completion(request.handle, Witness::record, &witness),
                "callback");
  linger();
  CHECK(witness.calls == 0);
  join();
  CHECK(witness.await() == CONVOKE_OK);
  sum.verify(0);
  ranks.destroy(0);
  CHECK(witness.calls == 1);
}

TEST_CASE_METHOD(HalfMadeSum, "a callback for a request that has ended runs at once") {
  join();
  ok(request.wait());
  witness.watch(request.handle);
  CHECK(witness.calls == 1);
  CHECK(witness.status == CONVOKE_OK);
}

TEST_CASE_METHOD(HalfMadeSum, "an operation goes on when its request is freed") {
  witness.watch(request.handle);
  ok(convoke_request_free(std::exchange(request.handle, nullptr)));
  join();
  CHECK(witness.await() == CONVOKE_OK);
  sum.verify(0);
}

TEST_CASE_METHOD(HalfMadeSum, "a request that has ended outlives its communicator") {
  join();
  ok(request.wait());
  ranks.destroy(0);
  CHECK(request.wait().status == CONVOKE_OK);
}

TEST_CASE_METHOD(HalfMadeSum, "destroying a communicator aborts its pending requests") {
  witness.watch(request.handle);
  ranks.destroy(0);
  CHECK(convoke_request_test(request.handle) == CONVOKE_ERROR_ABORTED);
  CHECK(!request.wait().message.empty());
  CHECK(witness.await() == CONVOKE_ERROR_ABORTED);
}

TEST_CASE_METHOD(HalfMadeSum, "a blocking call takes its turn after earlier requests") {
  CHECK_NOTHROW(in_threads(2, [&](int rank) {
    if (rank == 1) join();
    ok(convoke_barrier(ranks[rank], nullptr));
  }));
  ok(request.wait());
  sum.verify(0);
}

TEST_CASE("requests make progress while no thread is in the library") {
  ON_EACH_TRANSPORT(transport);
  Random random(1);
  Collective sum({.count = kLargeBytes, .dtype = CONVOKE_UINT8}, 3, random);
  std::array<Witness, 3> witnesses;
  Ranks ranks(3, {{"transports", transport}});
  std::array<Request, 3> requests;
  const uint32_t flags =
      GENERATE(0U, uint32_t{CONVOKE_OPTION_AWAITED});  // a hint, which may be wrong
  for (int rank = 0; rank < 3; ++rank) {
    requests[rank].options.flags = flags;
    ok(sum.issue(ranks[rank], &requests[rank].options));
    witnesses[rank].watch(requests[rank].handle);
    linger();
  }
  for (int rank = 0; rank < 3; ++rank) {
    CHECK(witnesses[rank].await() == CONVOKE_OK);
    sum.verify(rank);
  }
}

// Doubles a value again and again, each sum begun by the callback of the one before.
struct Chain {
  static void next(void* context, convoke_status status) {
    auto* chain = static_cast<Chain*>(context);
    convoke_request_free(std::exchange(chain->request, nullptr));
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &chain->request;
    if (status == CONVOKE_OK && chain->value < kGoal) {
      status = convoke_allreduce(chain->comm, &chain->value, &chain->value, 1, CONVOKE_INT64,
                                 CONVOKE_SUM, &options);
      if (status == CONVOKE_OK) status = convoke_request_on_completion(chain->request, next, chain);
      if (status == CONVOKE_OK) return;
    }
    Witness::record(&chain->end, status);
  }

  static constexpr int64_t kGoal = int64_t{1} << 40;
  convoke_comm* comm = nullptr;
  convoke_request* request = nullptr;
  int64_t value = 1;
  Witness end;
};

TEST_CASE("a callback may free its request and make the next call") {
  std::array<Chain, 2> chains;
  Ranks ranks(2);
  for (int rank = 0; rank < 2; ++rank) {
    chains[rank].comm = ranks[rank];
    Chain::next(&chains[rank], CONVOKE_OK);
  }
  for (const Chain& chain : chains) {
    CHECK(chain.end.await() == CONVOKE_OK);
    CHECK(chain.value == Chain::kGoal);
  }
}

TEST_CASE_METHOD(HalfMadeSum, "a callback may make a blocking call") {
  const auto then_barrier = [](void* context, convoke_status) {
    auto* self = static_cast<HalfMadeSum*>(context);
    Witness::record(&self->witness, convoke_barrier(self->ranks[0], nullptr));
  };
  ok(convoke_request_on_completion(request.handle, then_barrier, static_cast<HalfMadeSum*>(this)));
  join();
  ok(convoke_barrier(ranks[1], nullptr));
  CHECK(witness.await() == CONVOKE_OK);
}

TEST_CASE_METHOD(HalfMadeSum, "a callback may destroy the communicator") {
  const auto then_destroy = [](void* context, convoke_status) {
    auto* self = static_cast<HalfMadeSum*>(context);
    Witness::record(&self->witness, convoke_comm_destroy(std::exchange(self->ranks[0], nullptr)));
  };
  ok(convoke_request_on_completion(request.handle, then_destroy, static_cast<HalfMadeSum*>(this)));
  join();
  CHECK(witness.await() == CONVOKE_OK);
  sum.verify(0);
  sum.verify(1);
}

}  // namespace
}  // namespace convoke::test
