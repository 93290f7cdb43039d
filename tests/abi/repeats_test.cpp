// A blocking call that repeats the last one is not prepared again. None of that may show.
#include <algorithm>
#include <array>

#include "support.hpp"

namespace convoke::test {
namespace {

using Pair = std::array<int32_t, 2>;

TEST_CASE("a repeated call reads its buffers afresh, and a changed argument counts") {
  Ranks ranks(2);
  in_threads(2, [&](int rank) {
    Pair send{};
    Pair recv{};
    const auto reduce = [&](int32_t first, size_t count, convoke_op op) {
      send = {first + rank, 10 + rank};
      recv = {};
      ok(convoke_allreduce(ranks[rank], send.data(), recv.data(), count, CONVOKE_INT32, op,
                           nullptr));
      return recv;
    };
    expect(reduce(1, 2, CONVOKE_SUM) == Pair{3, 21}, "the first sum is wrong");
    expect(reduce(5, 2, CONVOKE_SUM) == Pair{11, 21}, "the repeat is wrong");
    expect(reduce(5, 2, CONVOKE_MAX) == Pair{6, 11}, "the operator did not change");
    expect(reduce(5, 1, CONVOKE_MAX) == Pair{6, 0}, "the count did not change");
  });
  ranks.prove_usable();
}

TEST_CASE("a repeated call matches a peer's that is prepared afresh") {
  Ranks ranks(3);
  std::vector values(3, std::vector<int32_t>(kLargeBytes / sizeof(int32_t), 1));
  const convoke_options with_timeout = [] {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.timeout_ms = 120'000;
    return options;
  }();
  in_threads(3, [&](int rank) {
    for (int call = 0; call < 3; ++call) {
      ok(convoke_allreduce(ranks[rank], values[rank].data(), values[rank].data(),
                           values[rank].size(), CONVOKE_INT32, CONVOKE_SUM,
                           rank == 0 ? nullptr : &with_timeout));
    }
  });
  for (const auto& result : values) CHECK(std::ranges::count(result, 27) == std::ssize(result));
}

TEST_CASE("a repeated call is right whatever came between it and its last run") {
  Ranks ranks(2);
  in_threads(2, [&](int rank) {
    convoke_options with_timeout = CONVOKE_OPTIONS_INIT;
    with_timeout.timeout_ms = 120'000;
    Pair repeated{};
    Pair other{};
    const auto sum = [&](Pair& values, const convoke_options* options) {
      values = {rank, 5};
      ok(convoke_allreduce(ranks[rank], values.data(), values.data(), 2, CONVOKE_INT32, CONVOKE_SUM,
                           options));
      expect(values == Pair{1, 10}, "a sum is wrong");
    };
    for (int call = 0; call < 40; ++call) {
      sum(repeated, rank == 1 && call % 5 == 4 ? &with_timeout : nullptr);
      if (call % 3 == 2) ok(convoke_barrier(ranks[rank], nullptr));
      if (call % 4 == 3) sum(other, &with_timeout);
    }
  });
  ranks.prove_usable();
}

TEST_CASE("counts that change in their array are read again") {
  Ranks ranks(1);
  const Pair send{1, 2};
  Pair recv{};
  size_t count = 0;
  for (const size_t next : {1, 2}) {
    count = next;
    ok(convoke_allgatherv(ranks[0], send.data(), recv.data(), &count, nullptr, CONVOKE_INT32,
                          nullptr));
  }
  CHECK(recv == send);
}

TEST_CASE("a call is refused again when repeated, and once its operator is destroyed") {
  Ranks ranks(1);
  int32_t value = 1;
  const auto reduce = [&](int32_t* buffer, convoke_op op) {
    return convoke_allreduce(ranks[0], buffer, buffer, 1, CONVOKE_INT32, op, nullptr);
  };
  ok(reduce(&value, CONVOKE_SUM));
  check_invalid(reduce(nullptr, CONVOKE_SUM), "null");
  check_invalid(reduce(nullptr, CONVOKE_SUM), "null");
  ok(reduce(&value, CONVOKE_SUM));

  const auto unused = [](void*, const void*, const void*, void*, size_t, convoke_dtype) {
    return CONVOKE_OK;
  };
  convoke_op op = 0;
  ok(convoke_op_create(ranks[0], unused, nullptr, 1, &op));
  ok(reduce(&value, op));
  ok(convoke_op_destroy(ranks[0], op));
  check_invalid(reduce(&value, op), "operator");
}

TEST_CASE("a repeated call has a deadline of its own") {
  constexpr auto kTimeout = std::chrono::seconds(3);
  Ranks ranks(2, {{"timeout", "3s"}});
  in_threads(2, [&](int rank) {
    for (int call = 0; call < 2; ++call) {
      // Rank 0 waits long enough to read the clock, both before and after the first deadline.
      if (rank == 1) linger();
      ok(convoke_barrier(ranks[rank], nullptr));
      if (call == 0) std::this_thread::sleep_for(kTimeout);
    }
  });
  CHECK(result_of(ranks[0]).status == CONVOKE_OK);
}

}  // namespace
}  // namespace convoke::test
