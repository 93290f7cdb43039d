// Bad input gets its status and a sentence that names the cause, and nothing is written.
#include <array>
#include <numeric>

#include "support.hpp"

namespace convoke::test {
namespace {

constexpr int kSize = 3;
constexpr convoke_dtype kInt = CONVOKE_INT32;
constexpr size_t kTwos[kSize] = {2, 2, 2};

// One rank's means to make a call. `a` and `b` are buffers of kRoom elements.
struct Caller {
  static constexpr size_t kRoom = 64;

  convoke_comm* comm;
  int32_t* a;
  int32_t* b;
  const convoke_options* options;
};

// The body of a lambda that makes one call, with the fields of Caller in scope.
#define CALL(expression)                                        \
  [&](const Caller& caller) {                                   \
    [[maybe_unused]] const auto [comm, a, b, options] = caller; \
    return expression;                                          \
  }

struct Refusals {
  // Every rank makes the call, both blocking and not.
  void refused(convoke_status status, const std::string& cause,
               const std::function<convoke_status(const Caller&)>& call) {
    std::vector<int32_t> untouched(2 * Caller::kRoom);
    std::iota(untouched.begin(), untouched.end(), 1);
    for (const Driver driver : {Driver::one_thread, Driver::thread_each}) {
      std::vector memory(kSize, untouched);
      const auto results = drive(kSize, driver, [&](int rank, const convoke_options* options) {
        return call({ranks[rank], &memory[rank][0], &memory[rank][Caller::kRoom], options});
      });
      for (const Result& result : results) check_error(result, status, cause);
      CHECK((memory == std::vector(kSize, untouched)));
      REQUIRE_NOTHROW(ranks.prove_usable());
    }
  }

  void invalid(const std::string& cause, const std::function<convoke_status(const Caller&)>& call) {
    refused(CONVOKE_ERROR_INVALID_ARGUMENT, cause, call);
  }

  Ranks ranks{kSize};
};

TEST_CASE_METHOD(Refusals, "a root or peer out of range is refused") {
  for (const int bad : {-2, kSize}) {
    invalid("root", CALL(convoke_broadcast(comm, a, 2, kInt, bad, options)));
    invalid("root", CALL(convoke_reduce(comm, a, b, 2, kInt, CONVOKE_SUM, bad, options)));
    invalid("root", CALL(convoke_gather(comm, a, b, 2, kInt, bad, options)));
    invalid("root", CALL(convoke_gatherv(comm, a, 2, b, kTwos, nullptr, kInt, bad, options)));
    invalid("root", CALL(convoke_scatter(comm, a, b, 2, kInt, bad, options)));
    invalid("root", CALL(convoke_scatterv(comm, a, kTwos, nullptr, b, 2, kInt, bad, options)));
    invalid("destination", CALL(convoke_send(comm, a, 2, kInt, bad, 0, options)));
    invalid("source", CALL(convoke_recv(comm, a, 2, kInt, bad, 0, nullptr, options)));
  }
  invalid("destination", CALL(convoke_send(comm, a, 2, kInt, CONVOKE_ANY_SOURCE, 0, options)));
  invalid("tag", CALL(convoke_send(comm, a, 2, kInt, 0, CONVOKE_ANY_TAG, options)));
  invalid("tag", CALL(convoke_recv(comm, a, 2, kInt, 0, -2, nullptr, options)));
}

TEST_CASE_METHOD(Refusals, "a null buffer or count array is refused") {
  const std::nullptr_t null = nullptr;
  invalid("null", CALL(convoke_broadcast(comm, null, 2, kInt, 0, options)));
  invalid("null", CALL(convoke_allreduce(comm, null, b, 2, kInt, CONVOKE_SUM, options)));
  invalid("null", CALL(convoke_allreduce(comm, a, null, 2, kInt, CONVOKE_SUM, options)));
  invalid("null", CALL(convoke_reduce(comm, null, b, 2, kInt, CONVOKE_SUM, 0, options)));
  invalid("null", CALL(convoke_scan(comm, a, null, 2, kInt, CONVOKE_SUM, options)));
  invalid("null", CALL(convoke_reduce_scatter(comm, a, null, 2, kInt, CONVOKE_SUM, options)));
  invalid("null",
          CALL(convoke_reduce_scatterv(comm, a, null, null, b, kInt, CONVOKE_SUM, options)));
  invalid("null", CALL(convoke_allgather(comm, null, b, 2, kInt, options)));
  invalid("null", CALL(convoke_allgatherv(comm, a, b, null, null, kInt, options)));
  invalid("null", CALL(convoke_gather(comm, null, b, 2, kInt, 0, options)));
  invalid("null", CALL(convoke_scatter(comm, a, null, 2, kInt, 0, options)));
  invalid("null", CALL(convoke_alltoall(comm, a, null, 2, kInt, options)));
  invalid("null", CALL(convoke_alltoallv(comm, a, kTwos, null, b, null, null, kInt, options)));
  invalid("null", CALL(convoke_alltoallv(comm, null, kTwos, null, b, kTwos, null, kInt, options)));
  invalid("null", CALL(convoke_send(comm, null, 2, kInt, 0, 0, options)));
  invalid("null", CALL(convoke_recv(comm, null, 2, kInt, 0, 0, null, options)));
}

TEST_CASE_METHOD(Refusals, "an overlap that is not the in-place form is refused") {
  invalid("overlap", CALL(convoke_allreduce(comm, a, a + 1, 2, kInt, CONVOKE_SUM, options)));
  invalid("overlap", CALL(convoke_scan(comm, a + 1, a, 2, kInt, CONVOKE_SUM, options)));
  invalid("overlap", CALL(convoke_reduce_scatter(comm, a, a + 1, 2, kInt, CONVOKE_SUM, options)));
  invalid("overlap", CALL(convoke_allgather(comm, a + 5, a, 2, kInt, options)));
  invalid("overlap", CALL(convoke_allgatherv(comm, a + 1, a, kTwos, nullptr, kInt, options)));
  invalid("overlap", CALL(convoke_alltoall(comm, a, a + 5, 2, kInt, options)));
  invalid("overlap",
          CALL(convoke_alltoallv(comm, a, kTwos, nullptr, a, kTwos, nullptr, kInt, options)));

  const auto next_block = [](convoke_comm* comm) {
    return (convoke_comm_rank(comm) + 1) % kSize * 2;
  };
  invalid("overlap", CALL(convoke_allgather(comm, a + next_block(comm), a, 2, kInt, options)));
  const size_t colliding[] = {0, 4, 1};
  invalid("overlap", CALL(convoke_allgatherv(comm, a, b, kTwos, colliding, kInt, options)));
}

TEST_CASE_METHOD(Refusals, "a byte count that overflows is refused") {
  // The first overflows as bytes; the second only once it is multiplied by the ranks.
  const size_t huge = SIZE_MAX / 4 + 2;
  const size_t block = SIZE_MAX / 4 / kSize + 2;
  const size_t wrapping_sum[] = {SIZE_MAX, 2, 2};
  const size_t far[] = {0, 2, huge};
  invalid("overflow", CALL(convoke_broadcast(comm, a, huge, kInt, 0, options)));
  invalid("overflow", CALL(convoke_allreduce(comm, a, a, huge, kInt, CONVOKE_SUM, options)));
  invalid("overflow", CALL(convoke_allgather(comm, a, b, block, kInt, options)));
  invalid("overflow", CALL(convoke_reduce_scatter(comm, a, b, block, kInt, CONVOKE_SUM, options)));
  invalid("overflow", CALL(convoke_alltoall(comm, a, a, block, kInt, options)));
  invalid("overflow",
          CALL(convoke_allgatherv(comm, a, b, wrapping_sum, nullptr, CONVOKE_INT8, options)));
  invalid("overflow", CALL(convoke_allgatherv(comm, a, b, kTwos, far, kInt, options)));
  invalid("overflow", CALL(convoke_send(comm, a, huge, kInt, 0, 0, options)));
  invalid("overflow", CALL(convoke_recv(comm, a, huge, kInt, 0, 0, nullptr, options)));
}

TEST_CASE_METHOD(Refusals, "an operator that the type lacks is unsupported") {
  const char* const names[] = {"", "sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
  for (const convoke_dtype dtype : all_types()) {
    for (const convoke_op op : all_operators()) {
      if (has_operator(dtype, op)) continue;
      refused(CONVOKE_ERROR_UNSUPPORTED, names[op],
              CALL(convoke_allreduce(comm, a, b, 2, dtype, op, options)));
    }
  }
  refused(CONVOKE_ERROR_UNSUPPORTED, "float32",
          CALL(convoke_scan(comm, a, b, 0, CONVOKE_FLOAT32, CONVOKE_BXOR, options)));
}

TEST_CASE_METHOD(Refusals, "an unknown type or operator is refused") {
  for (const int bad : {0, 99, 256 + 1}) {
    const auto dtype = static_cast<convoke_dtype>(bad);
    invalid("type", CALL(convoke_allgather(comm, a, b, 2, dtype, options)));
    invalid("type", CALL(convoke_send(comm, a, 2, dtype, 0, 0, options)));
    invalid("operator", CALL(convoke_allreduce(comm, a, b, 2, kInt, bad, options)));
  }
}

TEST_CASE_METHOD(Refusals, "bad options are refused") {
  const auto barrier_with = [](const Caller& caller, auto spoil) {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    if (caller.options != nullptr) options = *caller.options;
    spoil(options);
    return convoke_barrier(caller.comm, &options);
  };
  invalid("flag", CALL(barrier_with(caller, [](auto& o) { o.flags = 1U << 20; })));
  invalid("timeout", CALL(barrier_with(caller, [](auto& o) { o.timeout_ms = -2; })));
  invalid("unheard_of", CALL(barrier_with(caller, [](auto& o) { o.algorithm = "unheard_of"; })));
  refused(CONVOKE_ERROR_UNSUPPORTED, "stream",
          CALL(barrier_with(caller, [](auto& o) { o.flags = CONVOKE_OPTION_STREAM; })));
}

TEST_CASE_METHOD(Refusals, "a bad group is refused") {
  const auto subgroup = [](const Caller& caller, std::vector<int> members) {
    convoke_comm* group = caller.comm;
    const convoke_status status = convoke_comm_subgroup(caller.comm, members.data(), members.size(),
                                                        0, caller.options, &group);
    expect(group == nullptr, "a call that fails must leave a null handle");
    return status;
  };
  invalid("member", CALL(subgroup(caller, {})));
  invalid("member", CALL(subgroup(caller, {0, 1, 2, kSize})));
  invalid("member", CALL(subgroup(caller, {0, 1, 2, 1})));
  invalid("member", CALL(subgroup(caller, {(convoke_comm_rank(comm) + 1) % kSize})));

  std::array<convoke_comm*, kSize> parts{};
  invalid("color", CALL(convoke_comm_split(comm, -2, 0, options, &parts[convoke_comm_rank(comm)])));
  invalid("null", CALL(convoke_comm_split(comm, 0, 0, options, nullptr)));
}

TEST_CASE("when only one rank refuses a call, the others get a mismatch") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(kSize, {{"transports", transport}});
  const bool carries_on = GENERATE(false, true);
  std::array<int32_t, kSize> values{};
  const auto sum = [&](int rank, int32_t* buffer, const convoke_options* options) {
    return convoke_allreduce(ranks[rank], buffer, buffer, 1, kInt, CONVOKE_SUM, options);
  };
  Request next;
  const auto results = ranks.attempt([&](int rank, const convoke_options* options) {
    if (rank == 2 && carries_on) sum(1, &values[1], &next.options);
    return sum(rank, rank == 1 ? nullptr : &values[rank], options);
  });
  check_error(results[1], CONVOKE_ERROR_INVALID_ARGUMENT, "null");
  for (const int rank : {0, 2}) check_error(results[rank], CONVOKE_ERROR_MISMATCH, "rank 1");
  if (next.handle != nullptr) CHECK(next.wait().status == CONVOKE_ERROR_MISMATCH);
}

TEST_CASE("a communicator keeps the message of its last refusal, for any thread") {
  Ranks alone(1);
  std::string message;
  in_threads(1, [&](int) {
    message = result_of(convoke_broadcast(alone[0], nullptr, 0, kInt, 5, nullptr)).message;
  });
  CHECK(result_of(alone[0]).status == CONVOKE_OK);
  CHECK(convoke_comm_last_error(alone[0], nullptr, 0) == message.size());
  std::string copy(message.size() + 1, '?');
  CHECK(convoke_comm_last_error(alone[0], copy.data(), 5) == message.size());
  CHECK(copy.substr(0, 6) == message.substr(0, 4) + '\0' + '?');
  convoke_comm_last_error(alone[0], copy.data(), copy.size());
  CHECK(copy == message + '\0');
  in_threads(1, [&](int) { message = convoke_last_error(); });
  CHECK(message.empty());
}

}  // namespace
}  // namespace convoke::test
