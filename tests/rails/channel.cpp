// The TCP channel with several rails, all on loopback.
#include <cstring>
#include <random>

#include "base/error.hpp"
#include "os/doorbell.hpp"
#include "transports/mesh.hpp"
#include "transports/tcp/stripes.hpp"
#include "transports/tcp/tcp.hpp"

namespace convoke::tcp {
namespace {

using test::kLargestMessage;
using Bytes = std::vector<std::byte>;

constexpr Duration kPatience = std::chrono::seconds(60);

// Rank 0 sends to rank 1.
struct Pair {
  explicit Pair(size_t rails) {
    auto sockets = test::connected_sockets(CONVOKE_TRANSPORT_TCP);
    sender_sockets.push_back(sockets[0].get());
    for (const int rank : {0, 1}) {
      sources[rank] = std::make_shared<RailSource>([this] { ++requests; }, kPatience);
      ends[rank] = make_tcp_transport({rank, 2, kLargestMessage})
                       ->open(1 - rank, {{}, std::move(sockets[rank]), sources[rank]});
    }
    for (size_t number = 1; number < rails; ++number) {
      sockets = test::connected_sockets(CONVOKE_TRANSPORT_TCP);
      sender_sockets.push_back(sockets[0].get());
      for (const int rank : {0, 1}) {
        sources[rank]->add(
            {number, "test", std::make_shared<os::Descriptor>(std::move(sockets[rank]))});
      }
    }
  }

  // False if the receiver's end closes first.
  bool pass(size_t size) {
    const std::byte* data = &noise[random() % kLargestMessage];
    const Message message = {{random(), size}, data};
    Bytes received(size);
    const Time deadline = from_now(kPatience);
    for (bool sent = false; Clock::now() < deadline;) {
      sent = sent || ends[0]->send({&message, 1}) == 1;
      const Receive receive{message.header, received.data()};
      if (ends[1]->receive({&receive, 1}) == 1) {
        REQUIRE(sent);
        REQUIRE((size == 0 || std::memcmp(received.data(), data, size) == 0));
        return true;
      }
      if (ends[1]->closed(Check::cheap)) return false;
    }
    throw std::runtime_error("the message never came");
  }

  void pass_until_every_rail_has_carried_payload() {
    const Time deadline = from_now(kPatience);
    for (const int socket : sender_sockets) {
      // More than all its trials could.
      while (os::read_flow(socket).value().delivered < 16 * kTrialBytes) {
        REQUIRE((Clock::now() < deadline && pass(kLargestMessage)));
      }
    }
  }

  std::mt19937_64 random{1};
  Bytes noise = [this] {
    Bytes bytes(2 * kLargestMessage);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
  }();
  int requests = 0;
  std::vector<int> sender_sockets;
  std::array<std::shared_ptr<RailSource>, 2> sources;
  std::array<std::unique_ptr<Channel>, 2> ends;
};

TEST_CASE("both ends ask for rails at the first large message, and not before") {
  Pair pair(1);
  REQUIRE(pair.pass(kSmallestStriped - 1));
  CHECK(pair.requests == 0);
  REQUIRE((pair.pass(kSmallestStriped) && pair.pass(kSmallestStriped)));
  CHECK(pair.requests == 2);
}

TEST_CASE("messages of every size keep their order and their bytes") {
  Pair pair(GENERATE(2, 5));
  pair.pass_until_every_rail_has_carried_payload();
  for (int i = 0; i < 300; ++i) {
    REQUIRE(pair.pass((pair.random() % (kLargestMessage + 1)) >> (i % 3 == 0 ? i % 20 : 0)));
  }
}

TEST_CASE("a rail that closes between messages is done without") {
  Pair pair(3);
  pair.pass_until_every_rail_has_carried_payload();
  REQUIRE(::shutdown(pair.sender_sockets[1], SHUT_RDWR) == 0);
  for (int i = 0; i < 20; ++i) REQUIRE(pair.pass(kLargestMessage));
  CHECK_FALSE(pair.ends[0]->closed(Check::cheap));
}

// The test plays the sender.
struct Forgery : Pair {
  Forgery() : Pair(2) {}

  void announce(size_t size, const Split& split) {
    const std::pair preamble(Header{1, size | kStriped}, split);
    write(0, &preamble, sizeof preamble);
  }

  void write(size_t rail, const void* data, size_t size) {
    REQUIRE(::send(sender_sockets[rail], data, size, 0) == static_cast<ssize_t>(size));
  }

  // Sleeps as a lane does.
  void wait_until(const std::function<bool(Channel&)>& condition) {
    const Time deadline = from_now(kPatience);
    while (true) {
      pollfd handle = ends[1]->arm({.reading = true});
      if (condition(*ends[1]) || condition(*ends[1])) return;
      REQUIRE(os::wait_for_any({&handle, 1}, deadline - Clock::now()));
    }
  }
};

TEST_CASE("a split that does not fit the message or the rails is refused") {
  const Split split = GENERATE(values<Split>({{.payload = {9}},
                                              {.payload = {9, 2}},
                                              {.payload = {11, UINT32_MAX}},
                                              {.payload = {5, 0, 5}},
                                              {.payload = {10}, .padding = {1}},
                                              {.payload = {10}, .padding = {0, kTrialBytes + 1}},
                                              {.payload = {10}, .padding = {0, 0, 1}}}));
  Forgery forgery;
  forgery.announce(10, split);
  CHECK_THROWS_AS(forgery.wait_until([](Channel& end) { return end.peek() != nullptr; }), Error);
}

TEST_CASE("a piece may come after the first rail has closed, but not after its own has") {
  const bool piece_comes = GENERATE(true, false);
  Forgery forgery;
  forgery.announce(4, {.payload = {2, 2}, .padding = {0, 3}});
  forgery.write(0, "ab", 2);
  ::shutdown(forgery.sender_sockets[0], SHUT_RDWR);
  forgery.wait_until([](Channel& end) { return end.peek() != nullptr; });
  Channel& end = *forgery.ends[1];
  Bytes payload(4);
  const Receive receive{{1, 4}, payload.data()};
  bool has_come = false;
  CHECK((end.receive({&receive, 1}) == 0 && !end.closed(Check::cheap)));

  forgery.write(1, "!...cd", piece_comes ? 6 : 5);
  ::shutdown(forgery.sender_sockets[1], SHUT_WR);
  forgery.wait_until([&](Channel& end) {
    has_come = end.receive({&receive, 1}) == 1;
    return has_come || end.closed(Check::cheap);
  });
  REQUIRE(has_come == piece_comes);
  if (piece_comes) CHECK(std::memcmp(payload.data(), "abcd", 4) == 0);
}

}  // namespace
}  // namespace convoke::tcp
