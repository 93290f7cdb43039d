// Calls that are ordered on streams, and how streams fare when calls fail.
#include <deque>
#include <optional>

#include "support.hpp"

namespace convoke::test {
namespace {

constexpr uint32_t kAfter = CONVOKE_OPTION_AFTER_STREAM;

}  // namespace

TEST_CASE("a call returns at once, follows its stream's earlier work and holds its later work") {
  use_gpu();
  ON_EACH_TRANSPORT(transport);
  const size_t count = GENERATE(kFew, kMany);
  Ranks ranks(2, {{"transports", transport}});
  const Memory buffers[] = {Memory(Numbers(count)), Memory(Numbers(count, 7))};
  Stream streams[2];
  Request request;

  streams[0].block();
  streams[0].fill(buffers[0], 1, count * 4);
  ok(sum_on(streams[0], ranks[0], buffers[0], count, &request));
  ok(sum_on(streams[1], ranks[1], buffers[1], count));
  for (const int rank : {0, 1}) ok(sum_on(streams[rank], ranks[rank], buffers[rank], count));
  linger();
  CHECK(convoke_request_test(request.handle) == CONVOKE_PENDING);
  CHECK(streams[1].is_busy());

  streams[0].unblock();
  for (const int rank : {0, 1}) {
    CHECK((buffers[rank].read(streams[rank]) == Numbers(count, 2 * (kBytesOfOne + 7))));
  }
  CHECK(result_of(request.handle).status == CONVOKE_OK);
}

TEST_CASE("a call on host memory can be ordered on the default stream") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffers[] = {Memory(Numbers{1}, CONVOKE_MEMORY_HOST),
                            Memory(Numbers{2}, CONVOKE_MEMORY_HOST)};
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.flags = CONVOKE_OPTION_STREAM;
  ok(sum(ranks[0], buffers[0], 1, &options));
  CHECK(cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY);
  ok(sum(ranks[1], buffers[1], 1, nullptr));
  CHECK(buffers[0].read() == Numbers{3});
}

TEST_CASE("calls go on while the program waits inside the driver for their streams") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffers[] = {Memory(ramp(kMany, 1)), Memory(ramp(kMany, 5, 2))};
  Stream streams[2];
  std::optional<Memory> other(std::in_place, Numbers(1 << 20));
  const auto add = [&] {
    for (const int rank : {0, 1}) ok(sum_on(streams[rank], ranks[rank], buffers[rank], kMany));
  };

  // The ranks have yet to map each other's memory when the free begins.
  streams[0].block();
  add();
  const std::jthread opener([&] {
    linger();
    streams[0].unblock();
  });
  other.reset();
  CHECK((buffers[0].read(streams[0]) == ramp(kMany, 6, 3)));
  add();
  CHECK((buffers[1].read(streams[1]) == ramp(kMany, 12, 6)));
  CHECK(path_to(ranks[1], 0) == CONVOKE_GPU_PATH_IPC);
}

TEST_CASE("messages go in place once a slow mapping has come") {
  use_gpu();
  Ranks ranks(2);
  const Memory sent(ramp(kMany, 1)), received((Numbers(kMany)));
  Stream streams[2];
  std::optional<Memory> other(std::in_place, Numbers(1 << 20));
  const auto transfer = [&] {
    convoke_options options = streams[0].options();
    ok(convoke_send(ranks[0], sent.data(), kMany, CONVOKE_INT32, 1, 0, &options));
    options = streams[1].options();
    ok(convoke_recv(ranks[1], received.data(), kMany, CONVOKE_INT32, 0, 0, nullptr, &options));
  };

  streams[0].block();
  transfer();
  const std::jthread opener([&] {
    linger();
    streams[0].unblock();
  });
  other.reset();
  eventually([&] {
    transfer();
    CHECK((received.read(streams[1]) == ramp(kMany, 1)));
    return path_to(ranks[0], 1) == CONVOKE_GPU_PATH_IPC;
  });
}

TEST_CASE("a free that begins as a stream is being held does not keep it held", "[launches]") {
  use_gpu();
  const bool in_two_steps = GENERATE(false, true);
  Ranks ranks(2);
  const Memory buffer(Numbers{1});
  std::optional<Memory> other(std::in_place, Numbers{0});
  const Stream stream;
  Request request;
  std::jthread freer;
  const auto free_soon = [&] {
    freer = std::jthread([&] {
      use_gpu();
      linger();
      other.reset();
    });
  };

  // The first call sets the GPU up. Rank 1 makes none, so only the deadline releases the stream.
  request.options.timeout_ms = 400;
  Request first;
  ok(sum(ranks[0], buffer, 1, in_two_steps ? &request.options : &first.options));
  free_soon();
  ok(in_two_steps ? convoke_request_hold_stream(request.handle, stream)
                  : sum_on(stream, ranks[0], buffer, 1, &request, 400));
  freer.join();
  CHECK(request.wait().status == CONVOKE_ERROR_TIMEOUT);
}

TEST_CASE("a free that follows a call does not wait for the library's own stream", "[launches]") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffers[] = {Memory(Numbers{1}), Memory(Numbers{2})};
  std::optional<Memory> other(std::in_place, Numbers{0});
  Stream stream;
  Request requests[2];

  // The held stream cannot do the call's work, so a helper must.
  ok(sum(ranks[0], buffers[0], 1, &requests[0].options));
  stream.block();
  ok(convoke_request_hold_stream(requests[0].handle, stream));
  ok(sum(ranks[1], buffers[1], 1, &requests[1].options));
  CHECK(requests[0].wait().status == CONVOKE_OK);
  stream.unblock();
  other.reset();
  CHECK(requests[1].wait().status == CONVOKE_OK);
  CHECK(buffers[0].read() == Numbers{3});
}

TEST_CASE("sends and receives run side by side on one stream") {
  use_gpu();
  ON_EACH_TRANSPORT(transport);
  const size_t count = GENERATE(size_t{100}, 3 * kMany);
  constexpr int kSize = 3;
  Ranks ranks(kSize, {{"transports", transport}});
  std::deque<Memory> sent, received;
  for (int rank = 0; rank < kSize; ++rank) {
    sent.emplace_back(ramp(count, rank));
    for (int peer = 0; peer < kSize; ++peer) received.emplace_back(Numbers(count));
  }
  const Stream stream;
  std::deque<Request> requests;
  for (int pair = 0; pair < kSize * kSize; ++pair) {
    const int rank = pair / kSize;
    const int peer = pair % kSize;
    convoke_options options = stream.options(kAfter, &requests.emplace_back());
    ok(convoke_recv(ranks[rank], received[pair].data(), count, CONVOKE_INT32, peer, 0, nullptr,
                    &options));
    options = stream.options(kAfter, &requests.emplace_back());
    ok(convoke_send(ranks[rank], sent[rank].data(), count, CONVOKE_INT32, peer, 0, &options));
  }
  for (const Request& request : requests) ok(convoke_request_hold_stream(request.handle, stream));
  requests.clear();
  for (int pair = 0; pair < kSize * kSize; ++pair) {
    CHECK((received[pair].read(stream) == ramp(count, pair % kSize)));
  }
}

TEST_CASE("a call that waits for its stream holds up only those that must follow it") {
  use_gpu();
  Ranks ranks(3);
  const Memory first(Numbers{1}), second(Numbers{2}), result(Numbers{0});
  const auto receive = [&](int rank) {
    ok(convoke_recv(ranks[rank], result.data(), 1, CONVOKE_INT32, 0, 0, nullptr, nullptr));
    return result.read()[0];
  };
  Stream stream;
  Request behind;
  stream.block();
  const convoke_options options = stream.options();
  ok(convoke_send(ranks[0], first.data(), 1, CONVOKE_INT32, 1, 0, &options));
  ok(convoke_send(ranks[0], second.data(), 1, CONVOKE_INT32, 1, 0, &behind.options));
  ok(convoke_send(ranks[0], second.data(), 1, CONVOKE_INT32, 2, 0, nullptr));
  CHECK(receive(2) == 2);
  CHECK(convoke_request_test(behind.handle) == CONVOKE_PENDING);

  stream.unblock();
  CHECK(receive(1) == 1);
  CHECK(receive(1) == 2);
}

TEST_CASE("a failure releases the stream, with work queued behind the call") {
  use_gpu();
  ON_EACH_TRANSPORT(transport);
  const auto cause = GENERATE(CONVOKE_ERROR_ABORTED, CONVOKE_ERROR_PEER_LOST, CONVOKE_ERROR_TIMEOUT,
                              CONVOKE_ERROR_MISMATCH);
  CAPTURE(cause);
  Ranks ranks(2, {{"transports", transport}});
  const Memory buffer(ramp(kMany, 1)), other(ramp(kMany, 1)), later(Numbers{0});
  Stream stream;
  Request first, second, message;
  ok(sum_on(stream, ranks[0], buffer, kMany, &first, cause == CONVOKE_ERROR_TIMEOUT ? 200 : 0));
  if (cause != CONVOKE_ERROR_TIMEOUT) {
    ok(sum_on(stream, ranks[0], buffer, kFew, &second));
    const convoke_options options = stream.options(CONVOKE_OPTION_STREAM, &message);
    ok(convoke_send(ranks[0], buffer.data(), kMany, CONVOKE_INT32, 1, 0, &options));
    CHECK(stream.is_busy());
  }
  stream.fill(later, 1, 4);

  if (cause == CONVOKE_ERROR_ABORTED) ok(convoke_comm_abort(ranks[GENERATE(0, 1)]));
  if (cause == CONVOKE_ERROR_PEER_LOST) ranks.destroy(1);
  if (cause == CONVOKE_ERROR_MISMATCH) CHECK(sum(ranks[1], other, kFew, nullptr) == cause);
  CHECK(later.read(stream) == Numbers{kBytesOfOne});
  CHECK((buffer.read(stream) == Numbers(kMany, kPoison)));
  CHECK(result_of(ranks[0]).status == cause);
  for (const Request* request : {&first, &second, &message}) {
    if (request->handle != nullptr) CHECK(result_of(request->handle).status == cause);
  }
  CHECK(sum_on(stream, ranks[0], buffer, 1) == cause);
  ok(cuStreamSynchronize(stream));
}

TEST_CASE("an abort in mid-call leaves the buffers alone, and survivors go on") {
  use_gpu();
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  constexpr size_t kCount = 4 * kMany;
  std::optional<Memory> buffers[2];
  Stream streams[2];
  for (auto& buffer : buffers) buffer.emplace(Numbers(kCount));
  for (int call = 0; call < 40; ++call) {
    ok(sum_on(streams[call % 2], ranks[call % 2], *buffers[call % 2], kCount));
  }
  eventually([&] { return path_to(ranks[0], 1) != CONVOKE_GPU_PATH_NONE; });
  ok(convoke_comm_abort(ranks[1]));
  for (const int rank : {0, 1}) streams[rank].fill(*buffers[rank], 1, kCount * 4);
  for (const int rank : {0, 1}) ok(cuStreamSynchronize(streams[rank]));

  Ranks survivors = Ranks::empty(2);
  survivors.succeed([&](int rank, const convoke_options* options) {
    return convoke_comm_shrink(ranks[rank], nullptr, 0, options, &survivors[rank]);
  });
  for (const int rank : {0, 1}) ranks.destroy(rank);
  survivors.succeed([&](int rank, const convoke_options* options) {
    return sum(survivors[rank], *buffers[rank], kCount, options);
  });
  for (auto& buffer : buffers) CHECK((buffer->read() == Numbers(kCount, 2 * kBytesOfOne)));
}

TEST_CASE("a stream that never gets to its call misses the deadline, and destroy releases one") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffer(Numbers{1});
  Stream stream;
  Request request;
  SECTION("deadline") {
    stream.block();
    ok(sum_on(stream, ranks[0], buffer, 1, &request, 100));
    check_error(request.wait(), CONVOKE_ERROR_TIMEOUT, "its stream is still busy");
    CHECK(request.wait().ranks_at_fault == std::vector{0});
    stream.unblock();
  }
  SECTION("destroy") {
    ok(sum_on(stream, ranks[0], buffer, 1, &request));
    ranks.destroy(0);
    CHECK(request.wait().status == CONVOKE_ERROR_ABORTED);
  }
  CHECK(buffer.read(stream) == Numbers{kPoison});
}

TEST_CASE("bad stream options are refused") {
  use_gpu();
  Ranks ranks(1);
  const Memory buffer(Numbers{1});
  const Stream stream;

  convoke_options options = stream.options(kAfter);
  check_invalid(sum(ranks[0], buffer, 1, &options), "needs a request");
  options.flags |= CONVOKE_OPTION_STREAM;
  check_invalid(sum(ranks[0], buffer, 1, &options), "both");
  options = stream.options(CONVOKE_OPTION_ONE_KERNEL);
  check_invalid(sum(ranks[0], buffer, 1, &options), "needs CONVOKE_OPTION_STREAM");
  options = stream.options();
  convoke_comm* part = nullptr;
  check_error(result_of(convoke_comm_split(ranks[0], 0, 0, &options, &part)),
              CONVOKE_ERROR_UNSUPPORTED, "cannot be ordered on a stream");

  options.stream = nullptr;
  ok(cuCtxSetCurrent(nullptr));
  check_invalid(sum(ranks[0], buffer, 1, &options), "a default stream needs a current one");
  use_gpu();
  ranks.prove_usable();
}

}  // namespace convoke::test
