// What every transport must do.
#include <algorithm>
#include <cstring>
#include <random>

#include "base/error.hpp"
#include "os/doorbell.hpp"
#include "transports/mesh.hpp"

namespace convoke::test {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<std::byte>;

#define EACH_TRANSPORT GENERATE(CONVOKE_TRANSPORT_SHM, CONVOKE_TRANSPORT_TCP)

// Messages that are slices of one run of random bytes, tagged with their offsets.
struct Letters {
  explicit Letters(uint32_t seed) : random(seed), paper(2 * kLargestMessage) {
    for (std::byte& byte : paper) byte = static_cast<std::byte>(random());
  }

  Message write(size_t size) {
    const size_t offset = random() % kLargestMessage;
    return {{offset, size}, paper.data() + offset, ++serial};
  }

  Message write_any() {
    constexpr size_t kLimits[] = {1, 48, 300, 9000, kLargestMessage + 1};
    return write(random() % kLimits[random() % std::size(kLimits)]);
  }

  std::mt19937 random;
  Bytes paper;
  uint64_t serial = 0;
};

// One direction of a channel, and the messages that must cross it.
struct Stream {
  bool done() const { return received == messages.size(); }

  void send() {
    if (sent < messages.size()) sent += sender->send(std::span(messages).subspan(sent));
  }

  // Borrows and places by turns.
  void receive() {
    const Header* header = receiver->peek();
    if (header == nullptr) return;
    const Message& expected = messages.at(received);
    REQUIRE(header->tag == expected.header.tag);
    REQUIRE(header->size == expected.header.size);
    const bool borrows = received % 2 == 0;
    const std::byte* payload = borrows ? receiver->borrow() : inbox.data();
    if (payload == nullptr || (!borrows && !receiver->receive(inbox.data()))) return;
    REQUIRE(reinterpret_cast<uintptr_t>(payload) % 8 == 0);
    REQUIRE(std::memcmp(payload, expected.data, expected.header.size) == 0);
    if (borrows) receiver->release();
    ++received;
  }

  Channel* sender;
  Channel* receiver;
  std::vector<Message> messages;
  size_t sent = 0;
  size_t received = 0;
  Bytes inbox = Bytes(kLargestMessage);
};

void repeat_until(auto done, auto action) {
  const Time limit = from_now(60s);
  while (!done() && Clock::now() < limit) action();
  REQUIRE(done());
}

void drain(Stream& stream) {
  repeat_until([&] { return stream.done(); },
               [&] {
                 stream.send();
                 stream.receive();
               });
}

// Sleeps on the channel as a lane does, while `meanwhile` acts.
bool wakes(Channel& channel, Interest interest, Duration longest, auto meanwhile) {
  pollfd handle = channel.arm(interest);
  meanwhile();
  const bool woke = os::wait_for_any({&handle, 1}, longest);
  channel.disarm(handle.revents);
  return woke;
}

TEST_CASE("messages of every boundary size arrive whole and in order") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(1);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (const size_t size :
       {0UL, 1UL, 40UL, 41UL, 232UL, 233UL, 8191UL, 8192UL, 8193UL, kLargestMessage}) {
    stream.messages.push_back(letters.write(size));
    stream.messages.push_back(letters.write(size));
  }
  drain(stream);
  CHECK(mesh(1, 0).peek() == nullptr);
}

TEST_CASE("all pairs exchange random messages at random speeds, some sent to several peers") {
  constexpr int kRanks = 4;
  Mesh mesh(EACH_TRANSPORT, kRanks);
  Letters letters(2);
  std::vector<Stream> streams;
  for (int rank = 0; rank < kRanks; ++rank) {
    const size_t first = streams.size();
    for (int peer = 0; peer < kRanks; ++peer) {
      if (peer != rank) streams.push_back({&mesh(rank, peer), &mesh(peer, rank)});
    }
    for (int i = 0; i < 300; ++i) {
      const Message message = letters.write_any();
      for (Stream& stream : std::span(streams).subspan(first)) {
        if (letters.random() % 2 == 0) stream.messages.push_back(message);
      }
    }
  }
  repeat_until([&] { return std::ranges::all_of(streams, &Stream::done); },
               [&] {
                 Stream& stream = streams[letters.random() % streams.size()];
                 letters.random() % 3 == 0 ? stream.send() : stream.receive();
               });
}

TEST_CASE("a sent message no longer needs its buffer") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(3);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(5000)}};
  Bytes original(stream.messages[0].data, stream.messages[0].data + 5000);
  repeat_until([&] { return stream.sent == 1; }, [&] { stream.send(); });
  std::ranges::fill(letters.paper, std::byte{0});
  stream.messages[0].data = original.data();
  drain(stream);
}

TEST_CASE("a slow receiver holds the sender back, and wakes it when there is room") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(4);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (int i = 0; i < 256; ++i) stream.messages.push_back(letters.write(kLargestMessage));
  for (int i = 0; i < 256; ++i) stream.send();
  REQUIRE(stream.sent < stream.messages.size() / 2);

  CHECK(wakes(mesh(0, 1), {.writing = true}, 30s, [&] {
    repeat_until([&] { return stream.received == stream.sent; }, [&] { stream.receive(); });
  }));
  drain(stream);
}

TEST_CASE("a sleeping receiver is woken by each message, and by nothing else") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(5);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (int round = 0; round < 3; ++round) {
    REQUIRE(mesh(1, 0).peek() == nullptr);
    CHECK_FALSE(wakes(mesh(1, 0), {.reading = true}, 2ms, [] {}));
    stream.messages.push_back(letters.write(8));
    CHECK(wakes(mesh(1, 0), {.reading = true}, 30s, [&] { stream.send(); }));
    drain(stream);
  }
}

TEST_CASE("what a dead peer sent can be read, and then its channel is closed") {
  Mesh mesh(EACH_TRANSPORT, 2);
  Letters letters(6);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(8), letters.write(20000)}};
  repeat_until([&] { return stream.sent == 2; }, [&] { stream.send(); });
  mesh.kill(0);
  drain(stream);

  Channel& survivor = mesh(1, 0);
  CHECK(wakes(survivor, {.reading = true}, 30s, [] {}));
  CHECK(survivor.peek() == nullptr);
  CHECK(survivor.closed());

  // Sending to it raises no signal, and cannot go on for ever.
  size_t sent = 0;
  for (int i = 0; i < 100; ++i) sent += survivor.send(std::vector{letters.write(1000)});
  CHECK(sent < 100);
}

TEST_CASE("a peer with a larger message limit is refused rather than believed") {
  const convoke_transport kind = EACH_TRANSPORT;
  auto [left, right] = connected_sockets(kind);
  Transports large({0, 2, kLargestMessage});
  Transports small({1, 2, 4096});
  std::atomic<convoke_transport> chosen;
  const auto sender = large.open(1, {TransportSet::only(kind), std::move(left)}, chosen);
  const auto receiver = small.open(0, {TransportSet::only(kind), std::move(right)}, chosen);
  Letters letters(7);
  const auto exchange = [&] {
    sender->send(std::vector{letters.write(5000)});
    for (const Time limit = from_now(30s); Clock::now() < limit && !receiver->peek();) continue;
  };
  CHECK_THROWS_AS(exchange(), Error);
}

}  // namespace
}  // namespace convoke::test
