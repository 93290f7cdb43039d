// A call that fails leaves nothing that a stream could take for a result.
#include <cmath>

#include "support.hpp"

namespace convoke::test {

TEST_CASE("a failed call's output is NaN, wherever it is and however far its stream has got") {
  use_gpu();
  const auto kind = GENERATE(CONVOKE_MEMORY_DEVICE, CONVOKE_MEMORY_MANAGED, CONVOKE_MEMORY_PINNED);
  const uint32_t flag =
      GENERATE(as<uint32_t>(), CONVOKE_OPTION_STREAM, CONVOKE_OPTION_AFTER_STREAM);
  const bool is_late = GENERATE(false, true);
  const bool holds_first = GENERATE(false, true);
  CAPTURE(kind, flag, is_late, holds_first);
  Ranks ranks(2);
  const Memory input(std::vector<float>(kFew, 1)), output(std::vector<float>(kFew, 2), kind);
  Stream stream;
  const Stream reader;
  Request request;

  // The stream's earlier work writes the output, and must not undo the poison.
  if (is_late) stream.block();
  stream.fill(output, 1, 4 * kFew);
  if (!is_late) ok(cuStreamSynchronize(stream));
  const convoke_options options = stream.options(flag, &request);
  ok(convoke_allreduce(ranks[0], input.data(), output.data(), kFew, CONVOKE_FLOAT32, CONVOKE_SUM,
                       &options));
  if (holds_first) ok(convoke_request_hold_stream(request.handle, reader));
  linger();
  ok(convoke_comm_abort(ranks[0]));
  CHECK(request.wait().status == CONVOKE_ERROR_ABORTED);
  if (!holds_first) ok(convoke_request_hold_stream(request.handle, reader));
  const std::jthread opener([&] {
    linger();
    stream.unblock();
  });
  CHECK(std::ranges::all_of(output.read<float>(reader), [](float x) { return std::isnan(x); }));
  CHECK((input.read<float>() == std::vector<float>(kFew, 1)));
}

TEST_CASE("poison reaches each block of an output, and nothing else") {
  use_gpu();
  const auto kind = GENERATE(CONVOKE_MEMORY_DEVICE, CONVOKE_MEMORY_HOST);
  const bool is_late = kind == CONVOKE_MEMORY_DEVICE && GENERATE(false, true);
  Ranks ranks(3);
  const Memory own(Numbers{1}, kind), blocks(ramp(8, 0), kind), broadcast(Numbers{5, 6}, kind);
  const Memory received(Numbers{7, 8}, kind);
  const size_t counts[] = {1, 2, 1};
  const size_t offsets[] = {6, 1, 3};
  Stream streams[3];

  if (is_late) streams[0].block();
  convoke_options options = streams[0].options();
  ok(convoke_allgatherv(ranks[0], own.data(), blocks.data(), counts, offsets, CONVOKE_INT32,
                        &options));
  options = streams[1].options();
  ok(convoke_broadcast(ranks[0], broadcast.data(), 2, CONVOKE_INT32, 0, &options));
  Request request;
  options = streams[2].options(CONVOKE_OPTION_STREAM, &request);
  ok(convoke_recv(ranks[0], received.data(), 1, CONVOKE_INT32, 1, 0, nullptr, &options));
  // Pageable memory is poisoned only once the stream has got to its call.
  if (kind == CONVOKE_MEMORY_HOST) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  ranks.destroy(0);
  streams[0].unblock();

  CHECK(blocks.read(streams[0]) == Numbers{0, kPoison, kPoison, kPoison, 4, 5, kPoison, 7});
  CHECK(broadcast.read(streams[1]) == Numbers{5, 6});
  CHECK(received.read(streams[2]) == Numbers{kPoison, 8});
}

TEST_CASE("a stream that waits for a call on the host finds poison too") {
  use_gpu();
  Ranks ranks(2);
  const Memory buffer(Numbers{1}, CONVOKE_MEMORY_HOST);
  const Stream stream;
  Request request;
  ok(sum(ranks[0], buffer, 1, &request.options));
  ok(convoke_request_hold_stream(request.handle, stream));
  ok(convoke_comm_abort(ranks[1]));
  CHECK(buffer.read(stream) == Numbers{kPoison});
}

}  // namespace convoke::test
