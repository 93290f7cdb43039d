// What only shared memory does.
#include <set>

#include "transports/shm/segment.hpp"
#include "transports/stream.hpp"
#include "transports/zero_copy.hpp"

namespace convoke::test {
namespace {

TEST_CASE("a reply lies in the slot that was just read, unless many others need the message too") {
  const bool has_few_receivers = GENERATE(true, false);
  Mesh mesh(CONVOKE_TRANSPORT_SHM, 2);
  uint64_t serial = 0;
  const auto pass = [&](int from, std::byte letter) {
    const Bytes bytes(5000, letter);
    const Message message{
        {0, bytes.size()}, bytes.data(), ++serial, ZeroCopy::none, has_few_receivers};
    REQUIRE(mesh(from, 1 - from).send({&message, 1}) == 1);
    Channel& receiver = mesh(1 - from, from);
    REQUIRE(receiver.peek() != nullptr);
    auto& zero_copy_reader = dynamic_cast<ZeroCopyReader&>(receiver);
    const std::byte* slot = zero_copy_reader.view();
    CHECK(Bytes(slot, slot + bytes.size()) == bytes);
    zero_copy_reader.release();
    return slot;
  };
  const std::byte* first = pass(0, std::byte{1});
  pass(1, std::byte{2});
  CHECK(std::to_integer<int>(*first) == (has_few_receivers ? 2 : 1));
}

TEST_CASE("a queue's messages take each of its cells in turn") {
  std::set<uint32_t> places;
  for (uint32_t turn = 0; turn < shm::kCellsPerQueue; ++turn) {
    places.insert(shm::Queue::place_of(UINT32_MAX - 5 + turn));
  }
  CHECK(places.size() == shm::kCellsPerQueue);
  CHECK(*places.rbegin() == shm::kCellsPerQueue - 1);
}

}  // namespace
}  // namespace convoke::test
