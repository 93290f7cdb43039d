// The library's GPU paths, on a device that is not NVIDIA's.
#include <numeric>

#include "abi/support.hpp"
#include "executor/device/workspace.hpp"
#include "memory/polling.hpp"
#include "toy_vendor.hpp"

namespace convoke::test {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<int32_t>;

Numbers counting(size_t count, int first, int step) {
  Numbers numbers(count);
  for (int32_t& number : numbers) number = std::exchange(first, first + step);
  return numbers;
}

struct OnToy {
  explicit OnToy(const Numbers& contents) : count(contents.size()) {
    ok(convoke_buffer_allocate(CONVOKE_MEMORY_DEVICE, count * sizeof(int32_t), &data));
    std::ranges::copy(contents, view());
  }

  int32_t* view() const { return reinterpret_cast<int32_t*>(toy::host_view(data)); }
  Numbers read() const { return {view(), view() + count}; }

  convoke_status sum(convoke_comm* comm, const convoke_options* options) const {
    return convoke_allreduce(comm, data, data, count, CONVOKE_INT32, CONVOKE_SUM, options);
  }

  size_t count;
  void* data = nullptr;
};

convoke_options on(toy::Stream& stream, uint32_t flags = CONVOKE_OPTION_STREAM) {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.flags = flags;
  options.stream = &stream;
  return options;
}

}  // namespace

TEST_CASE("collectives and messages run on a second vendor's memory, staged or in place") {
  toy::install();
  ON_EACH_TRANSPORT(transport);
  const size_t count = GENERATE(size_t{1001}, size_t{400'003});
  Ranks ranks(3, {{"transports", transport}});
  const OnToy buffers[] = {OnToy(counting(count, 1, 1)), OnToy(counting(count, 2, 2)),
                           OnToy(counting(count, 3, 3))};
  ranks.succeed([&](int rank, const convoke_options* options) {
    return buffers[rank].sum(ranks[rank], options);
  });
  for (const OnToy& buffer : buffers) CHECK((buffer.read() == counting(count, 6, 6)));

  const OnToy received((Numbers(count)));
  Request send;
  ok(convoke_send(ranks[0], buffers[0].data, count, CONVOKE_INT32, 1, 0, &send.options));
  ok(convoke_recv(ranks[1], received.data, count, CONVOKE_INT32, 0, 0, nullptr, nullptr));
  ok(send.wait());
  CHECK((received.read() == counting(count, 6, 6)));

  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  ok(convoke_comm_peer_info(ranks[0], 1, &peer));
  const bool in_place = count > 1001 && transport == std::string_view("shm");
  CHECK(peer.gpu_path == (in_place ? CONVOKE_GPU_PATH_IPC : CONVOKE_GPU_PATH_STAGED));
}

TEST_CASE("its streams order calls, and a device with no collective kernel goes by the host") {
  toy::install();
  const uint32_t flags = CONVOKE_OPTION_STREAM | GENERATE(0, int{CONVOKE_OPTION_ONE_KERNEL});
  Ranks ranks(2);
  const OnToy buffers[] = {OnToy({0}), OnToy({2})};
  toy::Stream streams[2];
  in_threads(2, [&](int rank) {
    const convoke_options options = on(streams[rank], flags);
    ok(buffers[rank].sum(ranks[rank], &options));
  });
  CHECK_FALSE(streams[1].advance());
  linger();
  *buffers[0].view() = 5;  // the first stream's earlier work
  for (toy::Stream& stream : streams) eventually([&] { return stream.advance(); });
  for (const OnToy& buffer : buffers) CHECK(buffer.read() == Numbers{7});
}

TEST_CASE("a failure poisons its memory before its stream goes on") {
  toy::install();
  const bool has_got_there = GENERATE(false, true);
  Ranks ranks(2);
  const OnToy buffer({1, 2});
  toy::Stream stream;
  const convoke_options options = on(stream);
  ok(buffer.sum(ranks[0], &options));
  if (has_got_there) CHECK_FALSE(stream.advance());
  ranks.destroy(0);
  CHECK(buffer.read() == (has_got_there ? Numbers{-1, -1} : Numbers{1, 2}));
  CHECK(stream.advance());
  CHECK(buffer.read() == Numbers{-1, -1});
}

TEST_CASE("a large group's workspace grows with the peers in use") {
  Device& device = toy::install();
  constexpr size_t kMiB = size_t{1} << 20;
  const size_t before = toy::bytes_allocated();
  Workspace workspace(
      device,
      {.size = 1024, .largest_message = kMiB / 4, .largest_arrival = kMiB / 4, .reduces = true});
  CHECK(toy::bytes_allocated() - before == 32 * kMiB + kMiB / 4);

  std::vector<int> peers(20);
  std::iota(peers.begin(), peers.end(), 1);
  workspace.reserve(peers);
  workspace.reserve(peers);
  CHECK(toy::bytes_allocated() - before == 57 * kMiB + kMiB / 4);
  CHECK(workspace.share_of(20).outbox.size() == kMiB / 2);
  CHECK_THROWS(workspace.share_of(21));
}

TEST_CASE("a sleeping lane looks at the GPU often, until the wait is long") {
  CHECK(gpu_poll_interval(50ms) == 50us);
  CHECK(gpu_poll_interval(1024ms) == 1ms);
  CHECK(gpu_poll_interval(1min) == 2ms);
}

}  // namespace convoke::test
