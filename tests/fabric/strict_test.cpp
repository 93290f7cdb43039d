// Cases that need the strict library. test_fabric_strict.py runs them.
#include <dlfcn.h>
#include <rdma/fi_tagged.h>

#include "base/text.hpp"
#include "fabric/strict/strict.hpp"
#include "memory/regions.hpp"
#include "transports/fabric/endpoint.hpp"
#include "transports/stream.hpp"

namespace convoke::test {
namespace {

StrictRecord& fresh_record() {
  fabric::Library::get();
  void* found = dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), "strict_record");
  REQUIRE(found != nullptr);
  return *static_cast<StrictRecord*>(found) = {};
}

// A large message, out of and into one block of memory.
struct Exchange {
  Exchange() {
    std::ranges::copy(Letters(1).paper, memory.begin());
    record.watched_begin = reinterpret_cast<uintptr_t>(memory.data());
    record.watched_end = record.watched_begin + memory.size();
  }

  // Returns how many bytes the provider moved to or from the memory itself.
  size_t run() {
    std::byte* destination = memory.data() + 2 * kLargestMessage;
    std::fill_n(destination, kLargestMessage, std::byte{0});
    const Message message{{7, kLargestMessage}, memory.data() + 1};
    bool sent = false;
    bool received = false;
    repeat_until([&] { return sent && received; },
                 [&] {
                   sent = sent || mesh(0, 1).send({&message, 1}) == 1;
                   received = received || receive_one(mesh(1, 0), message.header, destination);
                 });
    REQUIRE(std::memcmp(destination, message.data, kLargestMessage) == 0);
    return std::exchange(record.watched_bytes, 0);
  }

  StrictRecord& record = fresh_record();
  Bytes memory = Bytes(3 * kLargestMessage);
  Mesh mesh{CONVOKE_TRANSPORT_FABRIC, 2};
};

TEST_CASE("a region is used in place, and is registered for just as long as it lasts", "[strict]") {
  Exchange exchange;
  CHECK(exchange.run() == 0);
  const size_t before = exchange.record.open_registrations;
  {
    const Registration registration(std::make_shared<Region>(exchange.memory));
    CHECK(exchange.run() == 2 * kLargestMessage);
    CHECK(exchange.run() == 2 * kLargestMessage);
    CHECK(exchange.record.open_registrations == before + 2);
  }
  CHECK(exchange.record.open_registrations == before);
}

TEST_CASE("a region may outlive the endpoints that registered it", "[strict]") {
  Exchange exchange;
  const Registration registration(std::make_shared<Region>(exchange.memory));
  exchange.run();
  exchange.mesh.kill(0);
  exchange.mesh.kill(1);
  CHECK(exchange.record.open_registrations == 0);
}

TEST_CASE("receives are cancelled before their memory is deregistered, if they can be",
          "[strict]") {
  Exchange exchange;
  exchange.record.cancels = GENERATE(true, false);
  exchange.mesh.kill(0);
  CHECK((exchange.record.closed_while_used == 0) == exchange.record.cancels);
}

TEST_CASE("a message counts as sent if its receiver exits without a word", "[strict]") {
  Exchange exchange;
  exchange.record.loses_acknowledgements = true;
  Letters letters(2);
  Stream stream{&exchange.mesh(0, 1), &exchange.mesh(1, 0), {letters.write(8)}};
  repeat_until([&] { return stream.done(); }, [&] { stream.send(), stream.receive(); });
  exchange.mesh.kill(1);
  CHECK_FALSE(stream.all_sent());
  repeat_until([&] { return stream.sender->closed(Check::thorough); }, [&] { stream.send(); });
  CHECK(stream.all_sent());
}

TEST_CASE("a region that is too large to register is copied", "[strict]") {
  Exchange exchange;
  exchange.record.largest_registration = 2 * kLargestMessage;
  const Registration registration(std::make_shared<Region>(exchange.memory));
  CHECK(exchange.run() == 0);
}

TEST_CASE("an endpoint that can register nothing says so", "[strict]") {
  fresh_record().largest_registration = 0;
  CHECK_THROWS_WITH(fabric::Endpoint(fabric::list_devices().at(0), shape_of(0, 2)),
                    contains("cannot register memory"));
}

TEST_CASE("a group with more ranks than the provider has tags is refused", "[strict]") {
  fresh_record();
  CHECK_THROWS_WITH(fabric::Endpoint(fabric::list_devices().at(0), shape_of(0, 256)),
                    contains("tags of 8 bits, too few for 256 ranks"));
}

TEST_CASE("a GPU's region is registered with its ordinal, and used in place", "[strict]") {
  Exchange exchange;
  Region region(exchange.memory, DevicePages{.ordinal = 3, .fabric_interface = FI_HMEM_CUDA});
  CHECK(exchange.mesh(0, 1).register_device_memory(region) == "");
  CHECK(exchange.record.last_gpu == 3);
  CHECK(exchange.run() == kLargestMessage);
  CHECK(exchange.mesh(1, 0).register_device_memory(region) == "");
  CHECK(exchange.run() == 2 * kLargestMessage);

  exchange.record.largest_registration = 0;
  Region other(exchange.memory, DevicePages{.fabric_interface = FI_HMEM_CUDA});
  CHECK_THAT(exchange.mesh(0, 1).register_device_memory(other).value_or(""),
             contains("cannot register a GPU's memory"));
}

TEST_CASE("a provider that needs the GPU's driver is given no GPU memory", "[efa]") {
  fresh_record().needs_gpu_driver = true;
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  Bytes memory(kLargestMessage);
  Region region(memory, DevicePages{});
  CHECK_THAT(mesh(0, 1).register_device_memory(region).value_or(""),
             contains("would call the GPU's driver"));
}

// HWLOC_XMLFILE puts eth0 beside the first GPU, and eth1 beside the second, on another socket.
TEST_CASE("a rank takes the NIC of its GPU, which no other socket's GPU may use", "[two_sockets]") {
  fresh_record();
  const std::array<std::string, 2> gpus = {"0000:01:00.0", "0000:15:00.0"};
  const int own = GENERATE(0, 1);
  Bytes memory(kLargestMessage);
  const auto near = std::make_shared<Region>(memory, DevicePages{.pci_address = gpus[own]});
  Region far(memory, DevicePages{.pci_address = gpus[1 - own]});
  const Registration registration(near);
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  CHECK(mesh(0, 1).register_device_memory(*near) == "");
  CHECK_THAT(
      mesh(0, 1).register_device_memory(far).value_or(""),
      contains(text("eth{} and the GPU at {} are on different NUMA nodes", own, gpus[1 - own])));
}

// Posts two receives, with the mistake that MISTAKE names, if any.
TEST_CASE("a program that may break a rule", "[mistake]") {
  const std::string mistake = std::getenv("MISTAKE");
  const fabric::Info info = std::move(fabric::list_devices().at(0).info);
  fid_fabric* root = nullptr;
  fid_domain* domain = nullptr;
  fid_av* addresses = nullptr;
  fid_cq* queue = nullptr;
  fid_ep* endpoint = nullptr;
  fi_av_attr address_request = {};
  fi_cq_attr queue_request = {.format = FI_CQ_FORMAT_MSG};
  REQUIRE(fabric::Library::get().fabric(info->fabric_attr, &root, nullptr) == 0);
  REQUIRE(fi_domain(root, info.get(), &domain, nullptr) == 0);
  REQUIRE(fi_av_open(domain, &address_request, &addresses, nullptr) == 0);
  REQUIRE(fi_cq_open(domain, &queue_request, &queue, nullptr) == 0);
  REQUIRE(fi_endpoint(domain, info.get(), &endpoint, nullptr) == 0);
  REQUIRE(fi_ep_bind(endpoint, &addresses->fid, 0) == 0);
  REQUIRE(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) == 0);
  REQUIRE(fi_enable(endpoint) == 0);

  char bytes[16];
  const iovec range = {bytes, mistake == "overrun" ? 8 : sizeof bytes};
  const fi_mr_attr request = {.mr_iov = &range, .iov_count = 1, .access = FI_RECV};
  fid_mr* memory = nullptr;
  REQUIRE(fi_mr_regattr(domain, &request, 0, &memory) == 0);
  if (mistake != "unbound") {
    REQUIRE(fi_mr_bind(memory, &endpoint->fid, 0) == 0);
    REQUIRE(fi_mr_enable(memory) == 0);
  }

  fi_context contexts[4];
  void* descriptor = mistake == "no_descriptor" ? nullptr : fi_mr_desc(memory);
  for (fi_context* context : {contexts, contexts + (mistake == "short_context" ? 1 : 2)}) {
    REQUIRE(fi_trecv(endpoint, bytes, sizeof bytes, descriptor, FI_ADDR_UNSPEC, 0, 0, context) ==
            0);
  }
  if (mistake == "reused_context") contexts[0] = {};
  if (mistake != "memory_left_open") REQUIRE(fi_close(&memory->fid) == 0);
  REQUIRE(fi_close(&endpoint->fid) == 0);
}

}  // namespace
}  // namespace convoke::test
