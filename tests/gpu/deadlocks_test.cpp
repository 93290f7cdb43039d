// The program's own code blocks in the driver while a stream waits for the library.
#include <optional>

#include "support.hpp"

namespace convoke::test {
namespace {

// Freeing waits for all of the GPU's streams.
struct Freer {
  void free() {
    use_gpu();
    has_begun = true;
    memory.reset();
    has_ended = true;
  }

  std::optional<Memory> memory{std::in_place, Numbers(1 << 20)};
  std::atomic<bool> has_begun = false;
  std::atomic<bool> has_ended = false;
};

}  // namespace

TEST_CASE("a completion callback may free GPU memory while a later call holds its stream") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffers[] = {Memory(Numbers{1}), Memory(Numbers{2})};
  const Stream streams[2];
  Freer freer;
  Request first;
  ok(sum_on(streams[0], ranks[0], buffers[0], 1, &first));
  ok(convoke_request_on_completion(
      first.handle, [](void* context, convoke_status) { static_cast<Freer*>(context)->free(); },
      &freer));
  ok(sum_on(streams[0], ranks[0], buffers[0], 1));

  // The second of these can begin only once the callback has.
  Request later[2];
  ok(sum(ranks[1], buffers[1], 1, &later[0].options));
  ok(sum(ranks[1], buffers[1], 1, &later[1].options));
  eventually([&] { return freer.has_ended.load(); });
  ok(later[1].wait());
  CHECK(buffers[0].read(streams[0]) == Numbers{6});
}

TEST_CASE("destroy ends a collective before it waits for a message's callback") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffer(Numbers{1}), received(Numbers{0}, CONVOKE_MEMORY_HOST);
  const Stream stream;
  Freer freer;
  Request message;
  ok(convoke_recv(ranks[0], received.data(), 1, CONVOKE_INT32, 1, 0, nullptr, &message.options));
  ok(convoke_request_on_completion(
      message.handle, [](void* context, convoke_status) { static_cast<Freer*>(context)->free(); },
      &freer));
  ok(sum_on(stream, ranks[0], buffer, 1));
  ranks.destroy(0);
  CHECK(freer.has_ended);
}

TEST_CASE("abort and destroy release a stream for which an operator waits") {
  use_gpu();
  const bool destroys = GENERATE(false, true);
  Ranks ranks(2);
  const Memory buffer(Numbers{1}), other(Numbers{2}, CONVOKE_MEMORY_HOST);
  const Stream stream;
  Freer freer;
  const auto add = [](void* context, const void*, const void*, void* out, size_t, convoke_dtype) {
    if (context != nullptr) static_cast<Freer*>(context)->free();
    *static_cast<int32_t*>(out) = 3;
    return CONVOKE_OK;
  };
  Request requests[2];
  for (const int rank : {0, 1}) {
    convoke_op op = 0;
    ok(convoke_op_create(ranks[rank], add, rank == 0 ? &freer : nullptr, 1, &op));
    const convoke_options options =
        rank == 0 ? stream.options(CONVOKE_OPTION_STREAM, &requests[0]) : requests[1].options;
    uint8_t* data = (rank == 0 ? buffer : other).data();
    ok(convoke_reduce(ranks[rank], data, data, 1, CONVOKE_INT32, op, 0, &options));
  }
  eventually([&] { return freer.has_begun.load(); });
  linger();
  CHECK_FALSE(freer.has_ended);

  destroys ? ranks.destroy(0) : ok(convoke_comm_abort(ranks[0]));
  CHECK(requests[0].wait().status == CONVOKE_ERROR_ABORTED);
  CHECK(buffer.read(stream) == Numbers{kPoison});
}

// CTest also runs these two with CUDA_LAUNCH_BLOCKING=1.
TEST_CASE("calls on streams end even if each launch waits for its kernel", "[blocking]") {
  use_gpu();
  const size_t count = GENERATE(kFew, kMany);
  const uint32_t flags =
      GENERATE(as<uint32_t>(), CONVOKE_OPTION_STREAM, CONVOKE_OPTION_AFTER_STREAM);
  Ranks ranks(2);
  const Memory buffers[] = {Memory(ramp(count, 1)), Memory(ramp(count, 5, 2), CONVOKE_MEMORY_HOST)};
  const Stream stream;
  Request requests[2];
  ok(sum(ranks[1], buffers[1], count, &requests[1].options));
  const convoke_options options = stream.options(flags, &requests[0]);
  ok(sum(ranks[0], buffers[0], count, &options));
  ok(convoke_request_hold_stream(requests[0].handle, stream));
  CHECK((buffers[0].read(stream) == ramp(count, 6, 3)));
  ok(requests[1].wait());
}

TEST_CASE("a deadline or an abort ends a launch that waits for its kernel", "[blocking]") {
  use_gpu();
  const bool aborts = GENERATE(false, true);
  Ranks ranks(2);
  const Memory buffer(Numbers{1});
  const Stream stream;
  const std::jthread aborter([&] {
    linger();
    if (aborts) ok(convoke_comm_abort(ranks[0]));
  });
  Request request;
  ok(sum_on(stream, ranks[0], buffer, 1, &request, aborts ? 0 : 200));
  CHECK(request.wait().status == (aborts ? CONVOKE_ERROR_ABORTED : CONVOKE_ERROR_TIMEOUT));
  CHECK(buffer.read(stream) == Numbers{kPoison});
}

}  // namespace convoke::test
