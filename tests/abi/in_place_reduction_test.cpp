// An allreduce in place, in which peers write their sums straight into an allocated buffer.
#include <array>
#include <atomic>
#include <future>

#include "allocated.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"

namespace convoke::test::allocated {
namespace {

// An operator that adds, and stops for as long as the test likes in the first call that it is told
// to.
struct Gate {
  static convoke_status add(void* context, const void* left, const void* right, void* out,
                            size_t count, convoke_dtype) {
    auto& gate = *static_cast<Gate*>(context);
    const auto* first = static_cast<const int32_t*>(left);
    std::transform(first, first + count, static_cast<const int32_t*>(right),
                   static_cast<int32_t*>(out), std::plus());
    if (gate.closed.exchange(false)) {
      gate.reached.set_value();
      gate.opened.get_future().wait();
    }
    return CONVOKE_OK;
  }

  std::atomic<bool> closed = false;
  std::promise<void> reached;
  std::promise<void> opened;
};

void start_sum(convoke_comm* comm, std::span<int32_t> values, convoke_op op, Request& request) {
  request.options.algorithm = "two_shot";
  ok(convoke_allreduce(comm, values.data(), values.data(), values.size(), CONVOKE_INT32, op,
                       &request.options));
}

bool allows_zero_copy(const Allocated& buffer) {
  return find_shared_region(buffer.values.data(), 1) != nullptr;
}

TEST_CASE("ranks with allocated buffers and ranks with their own can be in one call") {
  const int size = GENERATE(2, 3, 4);
  const size_t offset = GENERATE(0, 5);
  Ranks ranks(size);
  std::vector<Allocated> buffers(size);
  std::vector<int32_t> ordinary(kCount);
  const auto values_of = [&](int rank) {
    return rank == 1 ? std::span(ordinary).subspan(offset) : buffers[rank].values.subspan(offset);
  };
  for (int round = 0; round < 3; ++round) {
    for (int rank = 0; rank < size; ++rank) {
      std::iota(values_of(rank).begin(), values_of(rank).end(), rank);
    }
    ranks.succeed([&](int rank, auto* options) {
      return convoke_allreduce(ranks[rank], values_of(rank).data(), values_of(rank).data(),
                               kCount - offset, CONVOKE_INT32, CONVOKE_SUM, options);
    });
    for (int rank = 0; rank < size; ++rank) {
      CHECK(counts_up(values_of(rank), size * (size - 1) / 2, size));
    }
  }
}

TEST_CASE("a peer that stops in mid-answer and wakes after the failure changes nothing") {
  const size_t page = os::page_size() / sizeof(int32_t);
  // With an offset, the tile that is being answered shares a page with memory that is not the
  // call's.
  const size_t offset = GENERATE(0, 16);
  const size_t count = 4 * page;
  Ranks ranks(2);
  std::vector<Allocated> buffers(2);
  sum(ranks, buffers, buffers);
  const std::span all = buffers[1].values;
  convoke_registration* registration = nullptr;
  ok(convoke_buffer_register(all.data(), all.size_bytes(), &registration));
  std::iota(all.begin(), all.end(), 0);

  std::array<Gate, 2> gates;
  std::array<Request, 2> requests;
  gates[0].closed = true;
  std::array<convoke_op, 2> ops = {};
  for (int rank : {0, 1})
    ok(convoke_op_create(ranks[rank], Gate::add, &gates[rank], 1, &ops[rank]));
  start_sum(ranks[1], all.subspan(offset, count), ops[1], requests[1]);
  // The operator may stop inside the call that starts the sum, before there is a request.
  std::jthread stopped([&] {
    start_sum(ranks[0], buffers[0].values.subspan(offset, count), ops[0], requests[0]);
    requests[0].wait();
  });
  gates[0].reached.get_future().wait();
  ok(convoke_comm_abort(ranks[1]));
  CHECK(requests[1].wait().status == CONVOKE_ERROR_ABORTED);
  CHECK(counts_up(all.first(offset), 0, 1));
  CHECK(counts_up(all.subspan(offset + count), static_cast<int32_t>(offset + count), 1));

  // A NIC that had pinned the old pages must not be used for the new ones.
  CHECK((find_region(all.data(), 1) == nullptr) == (offset == 0));
  std::iota(all.begin(), all.end(), 7);
  gates[0].opened.set_value();
  stopped.join();
  // A tile that was copied outlives the abort, so rank 0 may have had all that it needed.
  if (offset > 0 && requests[0].wait().status == CONVOKE_OK) {
    const auto first_sum = static_cast<int32_t>(1 + 3 * offset);
    CHECK(counts_up(buffers[0].values.subspan(offset, count), first_sum, 3));
  } else {
    check_error(requests[0].wait(), CONVOKE_ERROR_ABORTED, "rank 1");
  }
  CHECK(convoke_barrier(ranks[1], nullptr) == CONVOKE_ERROR_ABORTED);
  CHECK(counts_up(all, 7, 1));

  ok(convoke_buffer_deregister(registration));
  Ranks others(2);
  sum(others, buffers, buffers);
}

TEST_CASE("a buffer stays shared after a failure in which no peer was writing to it") {
  Ranks ranks(2);
  std::vector<Allocated> buffers(2);
  sum(ranks, buffers, buffers);
  Request request;
  start_sum(ranks[0], buffers[0].values, CONVOKE_SUM, request);
  linger();
  ok(convoke_comm_abort(ranks[0]));
  CHECK(request.wait().status == CONVOKE_ERROR_ABORTED);
  CHECK(allows_zero_copy(buffers[0]));
}

}  // namespace
}  // namespace convoke::test::allocated
