#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "base/wire.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

// Rank 1's end of a control link to rank 0, made by hand so that it can misbehave.
struct HandDialler {
  explicit HandDialler(Rig& rig)
      : rig(rig),
        socket(connect_to_loopback(rig.cards[0].port)),
        handshake(rig[1].identity, 0, kControl) {}

  std::string take(size_t size) {
    rig.run_until([&] { return peek(socket).size() >= size; });
    std::string bytes(size, '\0');
    REQUIRE(::recv(socket.get(), bytes.data(), size, 0) == std::ssize(bytes));
    return bytes;
  }

  Answer greet(const std::string& hello) {
    send_bytes(socket, hello);
    return handshake.read_challenge(take(kChallenge.size));
  }

  Verdict connect(ConnectionId replaces = 0) {
    REQUIRE(greet(handshake.hello()) == Answer::member);
    send_bytes(socket, handshake.claim(replaces));
    return static_cast<Verdict>(take(1)[0]);
  }

  Rig& rig;
  os::Descriptor socket;
  DiallerHandshake handshake;
};

class DescriptorLimit {
 public:
  // Leaves this process no free descriptor.
  DescriptorLimit() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit lowered = {static_cast<rlim_t>(os::Descriptor(::dup(0)).get()), before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &lowered);
  }
  ~DescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_ = {};
};

}  // namespace

TEST_CASE("frames arrive whole and in order") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start();
  CHECK_FALSE(rig[0].network->host_responds(1));
  rig[0].network->send(1, "dropped, for want of a link");
  rig.connect(0, 1, kControl);
  CHECK(rig[0].network->host_responds(1));

  std::vector<std::string> frames;
  for (const size_t size : {size_t{0}, size_t{1}, kLargestControlFrame, size_t{70000}, size_t{3}}) {
    rig[0].network->send(1, frames.emplace_back(random_bytes(size)));
  }
  rig.run_until([&] { return rig[1].seen.frames.size() == frames.size(); });
  CHECK((rig[1].seen.frames == frames));
  CHECK_THROWS_WITH(rig[0].network->send(1, std::string(kLargestControlFrame + 1, 'x')),
                    contains("over the limit"));
}

TEST_CASE("a bad frame costs only its link, which can be dialled again") {
  Rig rig(3, GENERATE(Placement::together, Placement::apart));
  rig.start();
  rig.connect(1, 0, kControl);
  rig.connect(2, 0, kControl);
  rig[1].network->send(0, "bad");
  rig.run_until([&] { return !rig[1].seen.closed.empty(); });
  CHECK(rig[0].seen.closed == std::vector{1});

  rig.connect(1, 0, kControl);
  rig[1].network->send(0, "good");
  rig[2].network->send(0, "good");
  rig.run_until([&] { return rig[0].seen.frames.size() == 2; });
}

TEST_CASE("a peer that announces too large a frame, or never reads, loses its link") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler peer(rig);
  REQUIRE(peer.connect() == Verdict::accepted);
  SECTION("too large") {
    send_bytes(peer.socket, WireWriter().put<uint32_t>(kLargestControlFrame + 1).bytes());
  }
  SECTION("never reads") {
    for (size_t sent = 0; sent < 8 * kLongestSendQueue; sent += kLargestControlFrame) {
      rig[0].network->send(1, std::string(kLargestControlFrame, 'x'));
    }
  }
  rig.run_until([&] { return !rig[0].seen.closed.empty(); });
  CHECK(rig[0].seen.closed == std::vector{1});
}

TEST_CASE("only a claim that names a half-dead link replaces it") {
  Rig rig(2, Placement::apart, "sesame");
  rig.start();
  HandDialler old(rig);
  REQUIRE(old.connect() == Verdict::accepted);
  CHECK(HandDialler(rig).connect() == Verdict::duplicate);
  CHECK(rig[0].seen.closed.empty());

  HandDialler fresh(rig);
  CHECK(fresh.connect(old.handshake.id()) == Verdict::accepted);
  CHECK(rig[0].seen.closed == std::vector{1});
  CHECK(rig[0].seen.connected.size() == 2);
  rig.run_until([&] { return has_closed(old.socket); });
}

TEST_CASE("what was sent survives a close with unread input") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start();
  rig.connect(0, 1, kControl);
  rig[1].network->send(0, "never read");
  rig[0].network->send(1, "goodbye");
  rig[0].network->flush(Clock::now() + kPatience);
  rig[0].network.reset();
  for (int i = 0; i < 3; ++i) rig[1].network->send(0, "too late");
  rig.run_until([&] { return !rig[1].seen.closed.empty(); });
  CHECK(rig[1].seen.frames == std::vector<std::string>{"goodbye"});
}

TEST_CASE("a flush delivers a long queue to a slow reader, and gives up on one that never reads") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler peer(rig);
  REQUIRE(peer.connect() == Verdict::accepted);
  constexpr size_t kFrames = 7;
  for (size_t i = 0; i < kFrames; ++i) {
    rig[0].network->send(1, std::string(kLargestControlFrame, 'x'));
  }
  send_bytes(peer.socket, "unread");
  rig[0].network->flush(Clock::now() + 10ms);

  std::string stream(kFrames * (sizeof(uint32_t) + kLargestControlFrame), '\0');
  ssize_t got = 0;
  std::thread reader(
      [&] { got = ::recv(peer.socket.get(), stream.data(), stream.size(), MSG_WAITALL); });
  rig[0].network->flush(Clock::now() + kPatience);
  rig[0].network.reset();
  reader.join();
  CHECK(got == std::ssize(stream));
}

TEST_CASE("another wire version is told so") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler peer(rig);
  CHECK(peer.greet(std::string(kHello.magic) + WireWriter().put(kWireVersion + 1).bytes()) ==
        Answer::other_version);
}

TEST_CASE("a claim without the secret gets nothing") {
  Rig rig(2, Placement::apart, "sesame");
  rig.start();
  rig[1].identity.secret = "barley";
  HandDialler peer(rig);
  CHECK(peer.greet(peer.handshake.hello()) == Answer::other_secret);
  send_bytes(peer.socket, peer.handshake.claim(0));
  rig.run_until([&] { return has_closed(peer.socket); });
  CHECK(rig[0].seen.connected.empty());
}

TEST_CASE("strangers cost only their own connections") {
  Rig rig(2, Placement::apart);
  rig.start();
  const uint16_t port = rig.cards[0].port;

  SECTION("those that talk are dropped at once") {
    const std::string noise = GENERATE(std::string("GET / HTTP/1.1\r\n\r\n"), std::string("\n"),
                                       std::string(5000, '\xff'));
    connect_to_loopback(port);  // a scan
    const os::Descriptor stranger = connect_to_loopback(port);
    send_bytes(stranger, noise);
    rig.run_until([&] { return has_closed(stranger); });
    rig.connect(1, 0, kLane);
  }
  SECTION("those that are silent hold few descriptors, and displace no member") {
    HandDialler member(rig);
    REQUIRE(member.greet(member.handshake.hello()) == Answer::member);
    const int before = count_entries("/proc/self/fd");
    std::vector<os::Descriptor> strangers(4 * kMostStrangers);
    for (os::Descriptor& stranger : strangers) stranger = connect_to_loopback(port);
    rig.connect(1, 0, kLane);
    CHECK(count_entries("/proc/self/fd") - before - strangers.size() <= kMostStrangers + 2);
    send_bytes(member.socket, member.handshake.claim(0));
    CHECK(static_cast<Verdict>(member.take(1)[0]) == Verdict::accepted);
  }
  CHECK(rig[0].seen.connected[0].member == 1);
}

TEST_CASE("a listener neither spins nor ends when descriptors run out") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler member(rig);
  int turns = 0;
  {
    const DescriptorLimit exhausted;
    const Time end = Clock::now() + 100ms;
    rig.run_until([&] { return ++turns, Clock::now() > end; });
    CHECK_THAT(rig.fail_to_connect(0, 1).attempts, contains("ulimit -n"));
  }
  CHECK(turns < 400);  // the rig's own tick makes up to 200
  CHECK(member.connect() == Verdict::accepted);
}

}  // namespace convoke::network
