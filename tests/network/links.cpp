#include <fcntl.h>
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
      : rig(rig), stream(rig.loop, connect_to_loopback(rig.peers[0].port)) {
    ::fcntl(stream.fd(), F_SETFL, O_NONBLOCK);
  }

  Answer greet() {
    const Credentials credentials = {rig[1].identity.job, 0, true, rig[1].identity.key};
    return rig.await(handshake_as_dialler(stream, credentials, kNever)).answer;
  }

  // The link then goes on without TLS.
  ClaimReply claim(ConnectionId replaces = 0) {
    send(make_frame(serialize(Claim{{1, kControl}, id, replaces, true})));
    const std::string reply = rig.await(stream.read(1, kNever));
    stream.tls.reset();
    return static_cast<ClaimReply>(reply[0]);
  }

  ClaimReply connect(ConnectionId replaces = 0) {
    REQUIRE(greet() == Answer::accepted);
    return claim(replaces);
  }

  void send(std::string bytes) { REQUIRE((stream.write_now(bytes) && bytes.empty())); }

  Rig& rig;
  Stream stream;
  const ConnectionId id = WireReader(random_bytes(8)).get<ConnectionId>();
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
  REQUIRE(peer.connect() == ClaimReply::accepted);
  SECTION("too large") { peer.send(WireWriter().put<uint32_t>(kLargestControlFrame + 1).bytes()); }
  SECTION("never reads") {
    for (size_t sent = 0; sent < 8 * kMostQueuedFrames * kLargestControlFrame;
         sent += kLargestControlFrame) {
      rig[0].network->send(1, std::string(kLargestControlFrame, 'x'));
    }
  }
  rig.run_until([&] { return !rig[0].seen.closed.empty(); });
  CHECK(rig[0].seen.closed == std::vector{1});
}

TEST_CASE("only a claim that names a half-dead link replaces it") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler old(rig);
  REQUIRE(old.connect() == ClaimReply::accepted);
  CHECK(HandDialler(rig).connect() == ClaimReply::duplicate);
  CHECK(rig[0].seen.closed.empty());

  HandDialler fresh(rig);
  CHECK(fresh.connect(old.id) == ClaimReply::accepted);
  CHECK(rig[0].seen.closed == std::vector{1});
  CHECK(rig[0].seen.connected.size() == 2);
  rig.run_until([&] { return old.stream.has_closed(); });
}

TEST_CASE("what was sent survives a close with unread input") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start();
  rig.connect(0, 1, kControl);
  rig[1].network->send(0, "never read");
  rig[0].network->send(1, "goodbye");
  rig[0].network->flush(Clock::now() + kPatience);
  rig[0].end();
  for (int i = 0; i < 3; ++i) rig[1].network->send(0, "too late");
  rig.run_until([&] { return !rig[1].seen.closed.empty(); });
  CHECK(rig[1].seen.frames == std::vector<std::string>{"goodbye"});
}

TEST_CASE("a flush delivers a long queue to a slow reader, and gives up on one that never reads") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler peer(rig);
  REQUIRE(peer.connect() == ClaimReply::accepted);
  constexpr size_t kFrames = 7;
  for (size_t i = 0; i < kFrames; ++i) {
    rig[0].network->send(1, std::string(kLargestControlFrame, 'x'));
  }
  peer.send("unread");
  rig[0].network->flush(Clock::now() + 10ms);

  std::string stream(kFrames * (sizeof(uint32_t) + kLargestControlFrame), '\0');
  ssize_t got = 0;
  ::fcntl(peer.stream.fd(), F_SETFL, 0);
  std::thread reader(
      [&] { got = ::recv(peer.stream.fd(), stream.data(), stream.size(), MSG_WAITALL); });
  rig[0].network->flush(Clock::now() + kPatience);
  rig[0].end();
  reader.join();
  CHECK(got == std::ssize(stream));
}

TEST_CASE("strangers cost only their own connections") {
  Rig rig(2, Placement::apart);
  rig.start();
  const uint16_t port = rig.peers[0].port;

  SECTION("those that talk are dropped at once") {
    const std::string noise = GENERATE(std::string("GET / HTTP/1.1\r\n\r\n"), std::string("\n"),
                                       std::string(5000, '\xff'));
    connect_to_loopback(port);  // a scan
    const os::Descriptor stranger = connect_to_loopback(port);
    send_bytes(stranger.get(), noise);
    rig.run_until([&] { return has_closed(stranger); });
    rig.connect(1, 0, kLane);
  }
  SECTION("those that are silent hold few descriptors, and displace no member") {
    HandDialler member(rig);
    REQUIRE(member.greet() == Answer::accepted);
    const int before = count_entries("/proc/self/fd");
    std::vector<os::Descriptor> strangers(4 * kMostUnidentified);
    for (os::Descriptor& stranger : strangers) stranger = connect_to_loopback(port);
    rig.connect(1, 0, kLane);
    CHECK(count_entries("/proc/self/fd") - before - strangers.size() <= kMostUnidentified + 2);
    CHECK(member.claim() == ClaimReply::accepted);
  }
  CHECK(rig[0].seen.connected[0].member == 1);
}

TEST_CASE("a listener says that descriptors have run out, and neither spins nor ends") {
  Rig rig(2, Placement::apart);
  rig.start();
  HandDialler member(rig);
  int turns = 0;
  {
    const DescriptorLimit exhausted;
    const Time end = Clock::now() + 100ms;
    rig.run_until([&] { return ++turns, Clock::now() > end; });
    const DialFailure failure = rig.fail_to_connect(0, 1);
    CHECK(failure.is_own_fault);
    CHECK_THAT(failure.attempts, contains("ulimit -n"));
    rig.run_until([&] { return !rig[0].seen.shortage.empty(); });
    CHECK_THAT(rig[0].seen.shortage, contains("ulimit -n"));
  }
  CHECK(turns < 400);  // the rig's own tick makes up to 200
  CHECK(member.connect() == ClaimReply::accepted);
}

}  // namespace convoke::network
