// The guest is too slow to time, so these count the verbs transport's work instead.
#include <sys/mman.h>

#include <fstream>
#include <thread>

#include "base/error.hpp"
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

TEST_CASE("all posted receives are granted at once, so that none waits a round trip", "[.guest]") {
  constexpr size_t kMessages = 8;
  Mesh mesh = mesh_on("rxe0/rxe1", 2);
  Letters letters(2);
  Bytes inbox(kMessages * kLargestMessage);
  const Registration registration(std::make_shared<Region>(inbox));
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  std::vector<Receive> receives;
  for (size_t i = 0; i < kMessages; ++i) {
    const Message& tile = stream.messages.emplace_back(letters.write(kLargestMessage));
    receives.push_back({tile.header, &inbox[i * kLargestMessage]});
  }
  const long before = counter("rxe0", "rdma_recvs");
  stream.send();

  // The sender is not polled, so it writes nothing.
  repeat_until([&] { return counter("rxe0", "rdma_recvs") - before >= long{kMessages}; },
               [&] { REQUIRE(stream.receiver->receive(receives) == 0); });
  repeat_until([&] { return stream.all_sent(); }, [&] { stream.send(); });
  size_t complete = 0;
  repeat_until(
      [&] { return complete == kMessages; },
      [&] { complete += stream.receiver->receive(std::span(receives).subspan(complete)); });
  CHECK(std::memcmp(receives.back().data, stream.messages.back().data, kLargestMessage) == 0);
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

}  // namespace
}  // namespace convoke::test
