// The TCP channel with several rails, all on loopback.
#include <cstring>
#include <random>

#include "base/error.hpp"
#include "os/doorbell.hpp"
#include "os/tcp_flow.hpp"
#include "transports/mesh.hpp"
#include "transports/tcp/frame.hpp"
#include "transports/tcp/tcp.hpp"

namespace convoke::tcp {
namespace {

using test::kLargestMessage;
using Bytes = std::vector<std::byte>;

constexpr Duration kPatience = std::chrono::seconds(60);

// Rank 0 sends to rank 1.
struct Pair {
  explicit Pair(size_t rails, bool has_tls) : kind(CONVOKE_TRANSPORT_TCP, has_tls) {
    auto first = test::connections(kind);
    sender_sockets.push_back(first[0].socket->fd());
    for (const int rank : {0, 1}) {
      sources[rank] =
          std::make_shared<PathSource>([this] { ++requests; }, [](size_t) {}, false, kPatience);
      transports[rank] = make_tcp_transport({rank, 2, kLargestMessage});
      first[rank].paths = sources[rank];
      ends[rank] = transports[rank]->open(1 - rank, std::move(first[rank]));
    }
    while (sender_sockets.size() < rails) add_rail();
  }

  void add_rail() {
    auto rail = test::connections(kind);
    sender_sockets.push_back(rail[0].socket->fd());
    for (const int rank : {0, 1}) {
      sources[rank]->add({.rail = sender_sockets.size() - 1,
                          .socket = std::move(rail[rank].socket),
                          .tls = std::move(rail[rank].tls)});
    }
  }

  // A full TLS record adds 22 bytes.
  size_t overhead(size_t bytes) const {
    return kind.has_tls ? 22 * (bytes / network::Tls::kLargestPlaintext) : 0;
  }

  // False if the receiver's end closes first.
  bool pass(size_t size) {
    const std::byte* data = &noise[random() % kLargestMessage];
    const Message message = {{random(), size}, data};
    Bytes received(size);
    const Receive receive = {message.header, received.data()};
    const Time deadline = from_now(kPatience);
    for (bool sent = false; Clock::now() < deadline;) {
      sent = sent || ends[0]->send({&message, 1}) == 1;
      if (ends[1]->receive({&receive, 1}) == 1) {
        REQUIRE((sent && std::equal(received.begin(), received.end(), data)));
        return true;
      }
      if (ends[1]->closed(Check::cheap)) return false;
    }
    throw std::runtime_error("the message never came");
  }

  void pass_until_every_rail_has_carried_payload() {
    const Time deadline = from_now(kPatience);
    for (const int socket : sender_sockets) {
      while (os::read_flow(socket).delivered < 2 * kPaddingBytes) {
        REQUIRE((Clock::now() < deadline && pass(kLargestMessage)));
      }
    }
  }

  test::PairKind kind;
  std::mt19937_64 random{1};
  Bytes noise = [this] {
    Bytes bytes(2 * kLargestMessage);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
  }();
  int requests = 0;
  std::vector<int> sender_sockets;
  std::array<std::shared_ptr<PathSource>, 2> sources;
  std::array<std::unique_ptr<Transport>, 2> transports;
  std::array<std::unique_ptr<Channel>, 2> ends;
};

TEST_CASE("both ends ask for rails once enough has been sent, and not before") {
  Pair pair(1, GENERATE(false, true));
  for (int i = 0; i < 30; ++i) REQUIRE(pair.pass(1000));
  CHECK(pair.requests == 0);
  test::repeat_until([&] { return pair.requests >= 2; }, [&] { pair.pass(1000); });
  for (int i = 0; i < 30; ++i) REQUIRE(pair.pass(kLargestMessage));
  CHECK(pair.requests == 2);
}

TEST_CASE("messages of every size keep their order and their bytes") {
  const size_t rails = GENERATE(2, 5);
  Pair pair(rails, GENERATE(false, true));
  pair.pass_until_every_rail_has_carried_payload();
  for (int i = 0; i < 300; ++i) {
    REQUIRE(pair.pass((pair.random() % (kLargestMessage + 1)) >> (i % 3 == 0 ? i % 20 : 0)));
  }
}

TEST_CASE("a rail that closes between messages is done without") {
  Pair pair(3, GENERATE(false, true));
  pair.pass_until_every_rail_has_carried_payload();
  const int socket = pair.sender_sockets[1];
  test::repeat_until([&] { return os::is_acknowledged(socket); }, [] {});
  ::shutdown(socket, SHUT_RDWR);
  for (int i = 0; i < 20; ++i) REQUIRE(pair.pass(kLargestMessage));
  CHECK_FALSE(pair.ends[0]->closed(Check::cheap));
}

TEST_CASE("a receiver that sleeps on the first connection is sent nothing on a new one") {
  Pair pair(1, GENERATE(false, true));
  pair.ends[1]->arm({.reading = true});
  pair.add_rail();
  for (int i = 0; i < 200; ++i) REQUIRE(pair.pass(kLargestMessage));
  CHECK(os::read_flow(pair.sender_sockets[1]).delivered <=
        kPaddingBytes + 1 + pair.overhead(kPaddingBytes));
  pair.ends[1]->disarm(0);
  pair.pass_until_every_rail_has_carried_payload();
}

TEST_CASE("a byte that is added to a rail, in its padding or after, fails the stream") {
  Pair pair(2, true);
  if (GENERATE(false, true)) pair.pass_until_every_rail_has_carried_payload();
  REQUIRE(::send(pair.sender_sockets[1], "x", 1, 0) == 1);
  const auto go_on = [&] {
    test::repeat_until([] { return false; }, [&] { pair.pass(kLargestMessage); });
  };
  CHECK_THROWS_WITH(go_on(), contains("tampered with or corrupted"));
  CHECK_NOTHROW(pair.ends[1]->wind_down());
}

TEST_CASE("a rail that closes within a record has lost payload") {
  Pair pair(2, true);
  pair.pass_until_every_rail_has_carried_payload();
  REQUIRE(::send(pair.sender_sockets[1], "\x17\x03", 2, 0) == 2);
  ::shutdown(pair.sender_sockets[1], SHUT_WR);
  test::repeat_until([&] { return pair.ends[1]->closed(Check::cheap); },
                     [&] { pair.ends[1]->peek(); });
}

// The test plays the sender.
struct Forgery : Pair {
  Forgery() : Pair(2, false) {
    const Bytes padding(kPaddingBytes);
    for (size_t sent = 0; sent < padding.size(); ends[1]->peek()) {
      sent += std::max<ssize_t>(
          ::send(sender_sockets[1], padding.data(), padding.size() - sent, MSG_DONTWAIT), 0);
    }
  }

  void write(size_t rail, const Frame& frame, std::string_view payload) {
    const auto bytes =
        std::string(reinterpret_cast<const char*>(&frame), sizeof frame).append(payload);
    REQUIRE(::send(sender_sockets[rail], bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  }

  // Sleeps as a lane does. False if the channel closes first.
  bool receive(std::span<const Receive> queue) {
    const Time deadline = from_now(kPatience);
    while (true) {
      pollfd handle = ends[1]->arm({.reading = true});
      queue = queue.subspan(ends[1]->receive(queue));
      if (queue.empty() || ends[1]->closed(Check::cheap)) return queue.empty();
      REQUIRE(os::wait_for_any({&handle, 1}, deadline - Clock::now()));
    }
  }

  bool receive_text() {
    return receive(std::array{Receive{kHeader, std::as_writable_bytes(std::span(text)).data()}});
  }

  static constexpr Header kHeader = {7, 4};
  std::string text = "....";
};

TEST_CASE("a chunk that does not fit its message is refused") {
  const Frame frame = GENERATE(values<Frame>({{.length = 5},
                                              {.offset = 3, .length = 2},
                                              {.offset = UINT32_MAX, .length = 2},
                                              {.length = 0},
                                              {.length = 4},
                                              {.number = UINT32_MAX, .length = 2},
                                              {.kind = Frame::Kind{9}, .length = 2}}));
  Forgery forgery;
  forgery.write(0, {.length = 2, .header = Forgery::kHeader}, "ab");
  forgery.write(0, {frame.kind, frame.number, frame.offset, frame.length, Forgery::kHeader},
                "cdefg");
  CHECK_THROWS_AS(forgery.receive_text(), Error);
}

TEST_CASE("no byte of an unexpected message is placed") {
  Forgery forgery;
  forgery.write(GENERATE(0, 1), {.offset = 2, .length = 2, .header = {8, 4}}, "cd");
  CHECK_THROWS_AS(forgery.receive_text(), UnexpectedHeader);
  CHECK(forgery.text == "....");
}

TEST_CASE("a chunk may come after the first connection has closed, but not after its own has") {
  const std::string_view rest = GENERATE("cd", "c", "");
  Forgery forgery;
  forgery.write(0, {.length = 2, .header = Forgery::kHeader}, "ab");
  ::shutdown(forgery.sender_sockets[0], SHUT_WR);
  Channel& end = *forgery.ends[1];
  const Receive receive = {Forgery::kHeader, reinterpret_cast<std::byte*>(forgery.text.data())};
  test::repeat_until([&] { return forgery.text == "ab.."; }, [&] { end.receive({&receive, 1}); });
  CHECK((end.receive({&receive, 1}) == 0 && !end.closed(Check::thorough)));

  if (!rest.empty()) forgery.write(1, {.offset = 2, .length = 2, .header = Forgery::kHeader}, rest);
  ::shutdown(forgery.sender_sockets[1], SHUT_WR);
  CHECK(forgery.receive_text() == (rest == "cd"));
  CHECK(forgery.text.substr(2, rest.size()) == rest);
}

}  // namespace
}  // namespace convoke::tcp
