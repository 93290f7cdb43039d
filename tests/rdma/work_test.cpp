// The guest is too slow to time, so these count the verbs transport's work instead.
#include <sys/mman.h>

#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "executor/receiver.hpp"
#include "executor/scratch.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "transports/stream.hpp"

namespace convoke::test {
namespace {

Mesh mesh_on(const char* devices, int size) {
  setenv("TEST_RDMA_DEVICES", devices, 1);
  return {CONVOKE_TRANSPORT_VERBS, size};
}

long counter(const std::string& device, const std::string& name) {
  std::this_thread::sleep_for(30ms);  // the kernel keeps a reading for 10 ms
  long value = -1;
  std::ifstream("/sys/class/infiniband/" + device + "/ports/1/hw_counters/" + name) >> value;
  REQUIRE(value >= 0);
  return value;
}

long pinned_kib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmPin:";) continue;
  long kib = -1;
  status >> kib;
  return kib;
}

// Registered memory that can be closed to the processor, while a device that has pinned it goes on.
struct Pages {
  Pages(char filling, std::optional<DevicePages> device = {})
      : region(std::make_shared<Region>(std::span(data(), kLargestMessage), std::move(device))) {
    std::memset(data(), filling, kLargestMessage);
  }

  std::byte* data() const { return mapping.data(); }
  void allow(int access) const { REQUIRE(mprotect(data(), kLargestMessage, access) == 0); }

  os::Mapping mapping = os::Mapping::anonymous(kLargestMessage);
  std::shared_ptr<Region> region;
  Registration registration{region};
};

void transfer(Mesh& mesh, const Pages& from, const Pages& to) {
  const Message message = {{0, kLargestMessage}, from.data()};
  bool sent = false;
  bool received = false;
  repeat_until([&] { return sent && received; },
               [&] {
                 sent = sent || mesh(0, 1).send({&message, 1}) == 1;
                 received = received || receive_one(mesh(1, 0), message.header, to.data());
               });
}

void transfer_untouched(Mesh& mesh, const Pages& from, const Pages& to) {
  from.allow(PROT_NONE);
  to.allow(PROT_NONE);
  transfer(mesh, from, to);
  from.allow(PROT_READ);
  to.allow(PROT_READ);
  CHECK(std::memcmp(from.data(), to.data(), kLargestMessage) == 0);
}

DevicePages gpu_without_dma_buf() {
  return {.pci_address = "0000:3b:00.0", .export_dma_buf = []() -> DevicePages::DmaBuf {
            fail(CONVOKE_ERROR_UNSUPPORTED, "this GPU exports nothing");
          }};
}

TEST_CASE("a small message is one work request", "[.guest]") {
  Mesh mesh = mesh_on("rxe0/rxe1", 2);
  Letters letters(1);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  const long before = counter("rxe1", "rdma_recvs");
  const long replies_before = counter("rxe0", "rdma_recvs");
  for (int i = 0; i < 64; ++i) {
    stream.messages.push_back(letters.write(i % 2 == 0 ? 8 : 8192));
    drain(stream);
  }
  CHECK(counter("rxe1", "rdma_recvs") - before == 64);
  CHECK(counter("rxe0", "rdma_recvs") - replies_before <= 64 / 16);  // credits
}

TEST_CASE("a large registered message is not copied", "[.guest]") {
  Mesh mesh = mesh_on(GENERATE("rxe0/rxe1", "rxe0,rxe1"), 2);
  const Pages from('a');
  const Pages to('b');
  transfer(mesh, from, to);  // pins them
  std::memset(from.data(), 'c', kLargestMessage);
  transfer_untouched(mesh, from, to);
}

TEST_CASE("a large message is striped over the rails", "[.guest]") {
  Mesh mesh = mesh_on("rxe0,rxe1", 2);
  const long before[] = {counter("rxe0", "rcvd_pkts"), counter("rxe1", "rcvd_pkts")};
  transfer(mesh, Pages('a'), Pages('b'));
  constexpr long kPacketsInHalf = kLargestMessage / 2 / 4096;
  CHECK(counter("rxe0", "rcvd_pkts") - before[0] >= kPacketsInHalf);
  CHECK(counter("rxe1", "rcvd_pkts") - before[1] >= kPacketsInHalf);
}

// Registered memory for some tiles, and a receive for each.
struct PostedTiles {
  PostedTiles(Mesh& mesh, size_t count)
      : inbox(count * kLargestMessage), stream{&mesh(0, 1), &mesh(1, 0)} {
    for (size_t i = 0; i < count; ++i) {
      const Message& tile = stream.messages.emplace_back(letters.write(kLargestMessage));
      receives.push_back({tile.header, &inbox[i * kLargestMessage]});
    }
  }

  // Returns once the sender has read a grant for each.
  void post() {
    const long before = counter("rxe0", "rdma_recvs");
    REQUIRE(stream.receiver->receive(receives) == 0);
    repeat_until([&] { return counter("rxe0", "rdma_recvs") - before >= std::ssize(receives); },
                 [] {});
    stream.sender->peek();
  }

  bool have_landed() const {
    return std::ranges::equal(receives, stream.messages, [](auto& receive, auto& message) {
      return std::memcmp(receive.data, message.data, kLargestMessage) == 0;
    });
  }

  Letters letters{2};
  Bytes inbox;
  Registration source{std::make_shared<Region>(letters.paper)};
  Registration destination{std::make_shared<Region>(inbox)};
  Stream stream;
  std::vector<Receive> receives;
};

TEST_CASE("a window of posted receives is filled by one send, with no round trip", "[.guest]") {
  Mesh mesh = mesh_on("rxe0/rxe1", 2);
  PostedTiles tiles(mesh, 16);
  tiles.post();
  tiles.stream.send();
  repeat_until([&] { return tiles.have_landed(); }, [] { std::this_thread::sleep_for(10ms); });

  repeat_until([&] { return tiles.stream.all_sent(); }, [&] { tiles.stream.send(); });
  CHECK(tiles.stream.receiver->receive(tiles.receives) == tiles.receives.size());
}

TEST_CASE("a receive that was granted ahead gets no byte of another message", "[.guest]") {
  Mesh mesh = mesh_on("rxe0/rxe1", 2);
  PostedTiles tiles(mesh, 1);
  Header& header = tiles.stream.messages[0].header;
  header = GENERATE_COPY(Header{header.tag + 1, header.size}, Header{header.tag, header.size - 64},
                         Header{header.tag, 8});
  tiles.post();
  repeat_until([&] { return tiles.stream.receiver->peek() != nullptr; },
               [&] { tiles.stream.send(); });
  CHECK_THROWS_AS(tiles.stream.receiver->receive(tiles.receives), UnexpectedHeader);
  CHECK(tiles.inbox == Bytes(kLargestMessage));
}

TEST_CASE("the receive slots grow until a burst from all peers fits", "[.guest]") {
  constexpr int kPeers = 6;
  constexpr size_t kBurst = 16;  // from each, which is more than the first 64 slots hold
  Mesh mesh = mesh_on("rxe0", kPeers + 1);
  Letters letters(4);
  std::vector<Stream> streams;
  for (int peer = 1; peer <= kPeers; ++peer) streams.push_back({&mesh(peer, 0), &mesh(0, peer)});
  // Rank 0 does not look until that many have been delivered.
  const auto send_burst = [&](size_t delivered) {
    size_t sent = 0;
    for (Stream& stream : streams) {
      for (size_t i = 0; i < kBurst; ++i) stream.messages.push_back(letters.write(8));
    }
    const long before = counter("rxe0", "rdma_recvs");
    repeat_until([&] { return sent >= delivered; },
                 [&] {
                   std::ranges::for_each(streams, &Stream::send);
                   sent = counter("rxe0", "rdma_recvs") - before;
                 });
    std::ranges::for_each(streams, drain);
  };
  send_burst(60);
  send_burst(kPeers * kBurst);
}

TEST_CASE("a whole window of buffers and scratch is registered, where memlock is no limit",
          "[.guest]") {
  ReceiveBuffers buffers(true);
  std::vector<std::unique_ptr<ReceiveBuffers::Buffer>> window;
  while (window.size() < 32) window.push_back(buffers.take(kLargestMessage));
  CHECK(find_region(window.back()->data, kLargestMessage) != nullptr);

  Scratch scratch(true);
  const std::weak_ptr<Region> first =
      find_region(scratch.reserve(kLargestMessage), kLargestMessage);
  CHECK(!first.expired());
  CHECK(find_region(scratch.reserve(2 * kLargestMessage), 2 * kLargestMessage) != nullptr);
  CHECK(first.expired());
}

TEST_CASE("pinned memory does not grow with the peers, though all send at once", "[.guest]") {
  constexpr int kRanks = 9;  // more senders than the inbound arena has room for
  long pinned_by_each = 0;
  {
    const Mesh pair = mesh_on("rxe0", 2);
    pinned_by_each = pinned_kib() / 2;
  }
  CHECK(pinned_by_each > 0);
  CHECK(pinned_kib() == 0);

  Mesh mesh = mesh_on("rxe0", kRanks);
  Letters letters(3);
  std::vector<Stream> streams;
  for (int peer = 1; peer < kRanks; ++peer) {
    streams.push_back({&mesh(peer, 0), &mesh(0, peer), {letters.write(kLargestMessage)}});
  }
  repeat_until([&] { return std::ranges::all_of(streams, &Stream::done); },
               [&] {
                 std::ranges::for_each(streams, &Stream::send);
                 std::ranges::for_each(streams, &Stream::receive);
               });
  CHECK(pinned_kib() == kRanks * pinned_by_each);
  std::ranges::for_each(streams, drain);
}

TEST_CASE("a GPU's memory goes untouched once the device has pinned it", "[.guest]") {
  Mesh mesh = mesh_on("rxe0,rxe1", 2);
  const int on_gpu = GENERATE(1, 2, 3);
  const Pages from('a', on_gpu & 1 ? std::optional(gpu_without_dma_buf()) : std::nullopt);
  const Pages to('b', on_gpu & 2 ? std::optional(gpu_without_dma_buf()) : std::nullopt);
  CHECK(mesh(0, 1).register_device_memory(*from.region) == "");
  CHECK(mesh(1, 0).register_device_memory(*to.region) == "");
  transfer_untouched(mesh, from, to);
}

TEST_CASE("a GPU's memory that cannot be pinned is refused with both reasons", "[.guest]") {
  Mesh mesh = mesh_on("rxe0", 2);
  const Pages pages('a', gpu_without_dma_buf());
  pages.allow(PROT_NONE);
  const std::string obstacle = mesh(0, 1).register_device_memory(*pages.region).value_or("");
  CHECK(obstacle.find("this GPU exports nothing") != std::string::npos);
  CHECK(obstacle.find("nvidia-peermem") != std::string::npos);
}

// HWLOC_XMLFILE puts rxe0 beside the first of these GPUs, and rxe1 beside the second.
TEST_CASE("GPUDirect stays on the GPU's own NUMA node", "[.two_sockets]") {
  DevicePages gpu = gpu_without_dma_buf();
  gpu.pci_address = "0000:01:00.0";
  const Pages first('a', gpu);
  gpu.pci_address = "0000:15:00.0";
  const Pages second('b', gpu);

  Mesh one_nic = mesh_on("rxe0", 2);
  CHECK(one_nic(0, 1).register_device_memory(*first.region) == "");
  CHECK_THAT(one_nic(0, 1).register_device_memory(*second.region).value_or(""),
             contains("rxe0 and the GPU at 0000:15:00.0 are on different NUMA nodes"));

  Mesh both = mesh_on("rxe0,rxe1", 2);
  CHECK(both(0, 1).register_device_memory(*second.region) == "");
  const long before = counter("rxe1", "rcvd_pkts");
  transfer(both, Pages('c'), second);
  CHECK(counter("rxe1", "rcvd_pkts") - before >= long{kLargestMessage / 4096});
}

}  // namespace
}  // namespace convoke::test
