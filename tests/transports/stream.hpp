// Messages with known contents, and the ways to move them over a channel.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>

#include "os/doorbell.hpp"
#include "transports/mesh.hpp"

namespace convoke::test {

using namespace std::chrono_literals;
using Bytes = std::vector<std::byte>;

#define EACH_TRANSPORT GENERATE(from_range(tested_transports()))

// Messages that are slices of one run of random bytes, tagged with their offsets.
struct Letters {
  explicit Letters(uint32_t seed) : random(seed), paper(2 * kLargestMessage) {
    std::generate_n(reinterpret_cast<uint32_t*>(paper.data()), paper.size() / 4, std::ref(random));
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

// True once the message is in place.
inline bool receive_one(Channel& channel, Header header, std::byte* destination) {
  const Receive receive{header, destination};
  return channel.receive({&receive, 1}) == 1;
}

// One direction of a channel, and the messages that must cross it.
struct Stream {
  bool done() const { return received == messages.size(); }
  bool all_sent() const { return sent == messages.size(); }

  void send() {
    if (!all_sent()) sent += sender->send(std::span(messages).subspan(sent));
  }

  void receive() {
    if (done()) return void(receiver->peek());
    const Message& expected = messages[received];
    if (!receive_one(*receiver, expected.header, inbox.data())) return;
    REQUIRE(std::memcmp(inbox.data(), expected.data, expected.header.size) == 0);
    ++received;
  }

  Channel* sender;
  Channel* receiver;
  std::vector<Message> messages;
  size_t sent = 0;
  size_t received = 0;
  Bytes inbox = Bytes(kLargestMessage);
};

inline void drain(Stream& stream) {
  repeat_until([&] { return stream.done() && stream.all_sent(); },
               [&] {
                 stream.send();
                 stream.receive();
               });
}

// Sleeps on the channel as a lane does: it arms, looks twice, and then stirs only when it is woken,
// while `meanwhile` acts for the peer. `look` returns a count that changes with any progress.
void sleep_until(auto done, Channel& channel, Interest interest, auto look, auto meanwhile) {
  repeat_until(done, [&] {
    const auto before = look();
    pollfd handle = channel.arm(interest);
    if (look() == before && !done() && !os::wait_for_any({&handle, 1}, kArmingDelay) &&
        look() == before && !done()) {
      repeat_until([&] { return os::wait_for_any({&handle, 1}, 0s); }, meanwhile);
    }
    channel.disarm(handle.revents);
  });
}

}  // namespace convoke::test
