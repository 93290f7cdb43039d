// Collectives that run as one kernel, at once or from a graph.
#include <deque>

#include "support.hpp"

namespace convoke::test {
namespace {

constexpr uint32_t kOneKernel = CONVOKE_OPTION_STREAM | CONVOKE_OPTION_ONE_KERNEL;

// Ranks that have made their first such call, which blocks. One thread can drive them from then on.
struct Group {
  explicit Group(int size, const Settings& settings = {}) : ranks(size, settings), streams(size) {
    for (int rank = 0; rank < size; ++rank) buffers.emplace_back(ramp(kMany, rank));
    const Memory firsts((Numbers(size)));
    in_threads(size, [&](int rank) {
      use_gpu();
      const convoke_options options = streams[rank].options(kOneKernel);
      uint8_t* own = firsts.data() + sizeof(int32_t) * rank;
      ok(convoke_allreduce(ranks[rank], own, own, 1, CONVOKE_INT32, CONVOKE_SUM, &options));
      ok(cuStreamSynchronize(streams[rank]));
    });
  }

  convoke_status add(int rank, size_t count, Request* request = nullptr, int64_t timeout_ms = 0) {
    convoke_options options = streams[rank].options(kOneKernel, request);
    options.timeout_ms = timeout_ms;
    return sum(ranks[rank], buffers[rank], count, &options);
  }

  Numbers read(int rank, size_t count) const {
    Numbers numbers = buffers[rank].read(streams[rank]);
    numbers.resize(count);
    return numbers;
  }

  uint64_t bytes_sent_by_host() {
    uint64_t bytes = 0;
    ok(convoke_comm_counter(ranks[0], CONVOKE_COUNTER_BYTES_SENT, CONVOKE_ALL_PEERS,
                            CONVOKE_TRANSPORT_NONE, &bytes));
    return bytes;
  }

  std::deque<Memory> buffers;
  Ranks ranks;
  std::deque<Stream> streams;
};

}  // namespace

TEST_CASE("one kernel reduces in rank order, with the CPU's bits") {
  use_gpu();
  const int size = GENERATE(1, 2, 3);
  Group group(size);
  Random random(size);
  const uint64_t sent = group.bytes_sent_by_host();
  for (const convoke_dtype dtype : all_types()) {
    for (const convoke_op op : {CONVOKE_SUM, CONVOKE_AVG, CONVOKE_MAX}) {
      if (!has_operator(dtype, op)) continue;
      // One element, part of a chunk, and several blocks.
      const size_t count = op == CONVOKE_SUM ? 20'001 : op == CONVOKE_AVG ? 333 : 1;
      CAPTURE(size, dtype, op);
      std::vector<Bytes> inputs;
      std::deque<Memory> buffers;
      for (int rank = 0; rank < size; ++rank) {
        buffers.emplace_back(inputs.emplace_back(rounding_elements(random, dtype, count)));
      }
      for (int rank = 0; rank < size; ++rank) {
        const convoke_options options = group.streams[rank].options(kOneKernel);
        uint8_t* data = buffers[rank].data();
        ok(convoke_allreduce(group.ranks[rank], data, data, count, dtype, op, &options));
      }
      for (int rank = 0; rank < size; ++rank) {
        CHECK((buffers[rank].read<uint8_t>(group.streams[rank]) == left_fold(dtype, op, inputs)));
      }
    }
  }
  CHECK(group.bytes_sent_by_host() == sent);
}

TEST_CASE("one kernel gathers, scatters and transposes blocks") {
  use_gpu();
  Group group(3);
  const size_t count = GENERATE(size_t{1}, size_t{2048}, size_t{70'001});
  const int n = static_cast<int>(count);
  std::deque<Memory> scattered, gathered;
  for (int rank = 0; rank < 3; ++rank) {
    scattered.emplace_back(Numbers(count));
    gathered.emplace_back(Numbers(3 * count));
  }
  const uint64_t sent = group.bytes_sent_by_host();
  for (int rank = 0; rank < 3; ++rank) {
    const convoke_options options = group.streams[rank].options(kOneKernel);
    convoke_comm* comm = group.ranks[rank];
    uint8_t* data = group.buffers[rank].data();
    ok(convoke_reduce_scatter(comm, data, scattered[rank].data(), count, CONVOKE_INT32, CONVOKE_SUM,
                              &options));
    ok(convoke_allgather(comm, scattered[rank].data(), gathered[rank].data(), count, CONVOKE_INT32,
                         &options));
    ok(convoke_alltoall(comm, data, data, count, CONVOKE_INT32, &options));
  }
  for (int rank = 0; rank < 3; ++rank) {
    CHECK((gathered[rank].read(group.streams[rank]) == ramp(3 * count, 3, 3)));
    Numbers expected;
    for (int peer = 0; peer < 3; ++peer) {
      std::ranges::copy(ramp(count, peer + rank * n), std::back_inserter(expected));
    }
    CHECK((group.read(rank, 3 * count) == expected));
  }
  CHECK(group.bytes_sent_by_host() == sent);
}

TEST_CASE("kernels on different streams keep the calls' order, and other calls go by the host") {
  use_gpu();
  Group group(2);
  Stream other;
  Request requests[2];
  other.block();
  const convoke_options options = other.options(kOneKernel, &requests[0]);
  ok(sum(group.ranks[0], group.buffers[0], 5, &options));
  ok(group.add(0, 2, &requests[1]));
  ok(group.add(1, 5));
  ok(group.add(1, 2));
  linger();
  CHECK(convoke_request_test(requests[1].handle) == CONVOKE_PENDING);
  other.unblock();
  for (const Request& request : requests) ok(request.wait());
  CHECK(group.read(0, 6) == Numbers{2, 6, 5, 7, 9, 5});

  const uint64_t sent = group.bytes_sent_by_host();
  for (const int rank : {0, 1}) ok(group.add(rank, kMany));
  CHECK(group.read(1, kMany).back() == 2 * int{kMany} - 1);
  CHECK(group.bytes_sent_by_host() > sent);
}

TEST_CASE("a graph's calls can be replayed, at any size and between other calls") {
  use_gpu();
  Group group(2);
  std::deque<Graph> graphs;
  for (const int rank : {0, 1}) {
    graphs.emplace_back(group.streams[rank], [&] {
      Request request;
      ok(sum_on(group.streams[rank], group.ranks[rank], group.buffers[rank], kMany, &request));
      ok(convoke_request_hold_stream(request.handle, group.streams[rank]));
    });
  }
  CHECK((group.read(0, kMany) == ramp(kMany, 0)));
  for (int replay = 0; replay < 3; ++replay) {
    for (const int rank : {0, 1}) graphs[rank].launch(group.streams[rank]);
    for (const int rank : {0, 1}) ok(group.add(rank, 1));
  }
  Numbers expected = ramp(kMany, 4, 8);
  expected[0] = 32;
  for (const int rank : {0, 1}) CHECK((group.read(rank, kMany) == expected));
}

TEST_CASE("a kernel that cannot end poisons its output, and the error names the cause") {
  use_gpu();
  const auto cause = GENERATE(CONVOKE_ERROR_ABORTED, CONVOKE_ERROR_PEER_LOST, CONVOKE_ERROR_TIMEOUT,
                              CONVOKE_ERROR_MISMATCH);
  const bool in_graph = GENERATE(false, true);
  CAPTURE(cause, in_graph);
  Group group(2);
  const auto add = [&] {
    ok(group.add(0, kFew, nullptr, cause == CONVOKE_ERROR_TIMEOUT ? 300 : 0));
  };
  in_graph ? Graph(group.streams[0], add).launch(group.streams[0]) : add();

  if (cause == CONVOKE_ERROR_ABORTED) ok(convoke_comm_abort(group.ranks[1]));
  if (cause == CONVOKE_ERROR_PEER_LOST) group.ranks.destroy(1);
  if (cause == CONVOKE_ERROR_MISMATCH) ok(group.add(1, 7));
  CHECK((group.read(0, kFew) == Numbers(kFew, kPoison)));
  eventually([&] { return result_of(group.ranks[0]).status != CONVOKE_OK; });
  const Result result = result_of(group.ranks[0]);
  CAPTURE(result.message);
  CHECK(result.status == cause);
  if (cause != CONVOKE_ERROR_MISMATCH) CHECK(result.ranks_at_fault == std::vector{1});
  CHECK(group.add(0, kFew + 1) == cause);
  CHECK(group.read(0, kFew + 1).back() == int{kFew});
}

TEST_CASE("a kernel does not meet the call that follows a peer's refused one") {
  use_gpu();
  Group group(2);
  const convoke_options options = group.streams[0].options(kOneKernel);
  check_invalid(
      convoke_allreduce(group.ranks[0], nullptr, nullptr, 1, CONVOKE_INT32, CONVOKE_SUM, &options),
      "null");
  for (const int rank : {0, 1}) ok(group.add(rank, 1));
  for (const int rank : {0, 1}) CHECK(group.read(rank, 1) == Numbers{kPoison});
  eventually([&] { return result_of(group.ranks[1]).status == CONVOKE_ERROR_MISMATCH; });
}

TEST_CASE("a failed allgather in place keeps the rank's own block") {
  use_gpu();
  Group group(3);
  const convoke_options options =
      group.streams[1].options(GENERATE(as<uint32_t>(), kOneKernel, CONVOKE_OPTION_STREAM));
  uint8_t* data = group.buffers[1].data();
  ok(convoke_allgather(group.ranks[1], data + sizeof(int32_t), data, 1, CONVOKE_INT32, &options));
  ok(convoke_comm_abort(group.ranks[1]));
  CHECK(group.read(1, 4) == Numbers{kPoison, 2, kPoison, 4});
}

TEST_CASE("what one kernel cannot do is refused in a graph, with the reason") {
  use_gpu();
  Ranks ranks(1);
  const Memory buffer(Numbers{1}), on_host(Numbers{1}, CONVOKE_MEMORY_HOST);
  const Stream stream;
  Request pending;
  ok(convoke_recv(ranks[0], on_host.data(), 1, CONVOKE_INT32, 0, 9, nullptr, &pending.options));
  const auto check_refused = [](convoke_status status, const char* reason) {
    check_error(result_of(status), CONVOKE_ERROR_UNSUPPORTED, reason);
  };

  const Graph graph(stream, [&] {
    Request request;
    convoke_options options = stream.options();
    check_refused(convoke_broadcast(ranks[0], buffer.data(), 1, CONVOKE_INT32, 0, &options),
                  "there is none for broadcast");
    check_refused(convoke_send(ranks[0], buffer.data(), 1, CONVOKE_INT32, 0, 0, &options),
                  "there is none for a send");
    check_invalid(sum(ranks[0], on_host, 1, &options), "needs its buffers on a GPU");
    check_refused(convoke_request_hold_stream(pending.handle, stream), "captured");
    ok(sum(ranks[0], buffer, 1, &options));  // which sets the kernel up, even during a capture
    options = stream.options(CONVOKE_OPTION_AFTER_STREAM, &request);
    check_refused(sum(ranks[0], buffer, 1, &options), "needs CONVOKE_OPTION_STREAM");
  });
  graph.launch(stream);
  CHECK(buffer.read(stream) == Numbers{1});
  ranks.prove_usable();
}

}  // namespace convoke::test
