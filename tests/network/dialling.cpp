#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <future>
#include <random>
#include <thread>

#include "os/small_file.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;
using Manner = HeldPort::Manner;

TransportSet only(convoke_transport transport) {
  TransportSet set;
  set.add(transport);
  return set;
}

int nodelay_of(int socket) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &value, &size);
  return value;
}

// Makes a system call fail on this thread whenever its fourth argument has all of `bits`.
bool forbid(uint32_t call, uint32_t bits) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter = {std::size(steps), steps};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace

TEST_CASE("a lane is handed over ready for data") {
  const auto placement = GENERATE(Placement::together, Placement::apart);
  const bool encrypts = GENERATE(true, false);
  Rig rig(2, placement);
  for (Rig::Rank& rank : rig.ranks) rank.identity.encrypts_lanes = encrypts;
  rig.start();

  // The acceptor writes before the dialler has read its reply.
  rig[1].network->dial(0, kLane);
  rig.run_until([&] { return !rig[0].seen.connected.empty(); });
  send_bytes(rig[0].seen.connected[0].connection, "first");
  rig.run_until([&] { return !rig[1].seen.connected.empty(); });
  CHECK(rig.receive(rig[1].seen.connected[0].connection, 5) == "first");
  CHECK(peek(descriptor_of(rig[0].seen.connected[0].connection)).empty());

  for (const int rank : {0, 1}) {
    const auto& [member, purpose, connection] = rig[rank].seen.connected[0];
    CHECK(member == 1 - rank);
    CHECK(purpose == kLane);
    CHECK((connection.tls != nullptr) == (encrypts && placement == Placement::apart));
    CHECK(connection.transports.has(CONVOKE_TRANSPORT_SHM) == (placement == Placement::together));
    CHECK(connection.transports.has(CONVOKE_TRANSPORT_TCP) == (placement != Placement::together));
    CHECK((::fcntl(descriptor_of(connection), F_GETFL) & O_NONBLOCK) != 0);
    CHECK((::fcntl(descriptor_of(connection), F_GETFD) & FD_CLOEXEC) != 0);
    CHECK(nodelay_of(descriptor_of(connection)) == (placement == Placement::apart ? 1 : 0));
  }
}

TEST_CASE("a dialler finishes although the acceptor has written and gone") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start();
  rig[1].network->dial(0, kLane);
  rig.run_until([&] { return !rig[0].seen.connected.empty(); });
  send_bytes(rig[0].seen.connected[0].connection, "last");
  rig[0].seen.connected.clear();
  rig[0].end();

  rig.run_until([&] { return !rig[1].seen.connected.empty(); });
  CHECK(rig.receive(rig[1].seen.connected[0].connection, 4) == "last");
  CHECK(rig[1].seen.failures.empty());
}

TEST_CASE("a dial outlasts a suspension of its process") {
  const int head_start = GENERATE(0, 5, 10, 15, 20);  // turns of the loop
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start(250ms);
  rig[1].network->dial(0, kLane);
  rig.run_until([turn = 0, head_start]() mutable { return turn++ == head_start; });
  std::this_thread::sleep_for(350ms);
  rig.run_until([&] { return !rig[1].seen.connected.empty() || !rig[1].seen.failures.empty(); });
  CHECK(rig[1].seen.failures.empty());
  CHECK(rig[0].seen.connected.size() == 1);
}

TEST_CASE("a lane is put off until the acceptor has room for it") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig.start(500ms);
  rig[0].seen.has_room = false;
  rig[1].network->dial(0, kLane);
  rig.run_for(700ms);
  CHECK(rig[0].seen.connected.empty());
  rig[0].seen.has_room = true;
  rig.run_until([&] { return !rig[1].seen.connected.empty(); });
  CHECK(rig[1].seen.failures.empty());
}

TEST_CASE("a lane takes a transport that both members allow") {
  SECTION("TCP on one host") {
    Rig rig(2, Placement::together);
    rig.peers[1].member.transports = only(CONVOKE_TRANSPORT_TCP);
    rig.start();
    rig.connect(0, 1, kLane);
    CHECK(rig[0].seen.connected[0].connection.transports.has(CONVOKE_TRANSPORT_TCP));
    CHECK(rig[1].seen.connected[0].connection.transports.has(CONVOKE_TRANSPORT_TCP));
    for (const int rank : {0, 1}) CHECK(rig[rank].seen.connected[0].connection.tls == nullptr);
  }
  SECTION("only shared memory, between hosts") {
    Rig rig(2, Placement::apart);
    rig.peers[0].member.transports = only(CONVOKE_TRANSPORT_SHM);
    rig.start();
    const DialFailure failure = rig.fail_to_connect(0, 1, kLane);
    CHECK_FALSE(failure.member_gone);
    CHECK_THAT(failure.attempts, contains("not on this host") && contains("CONVOKE_TRANSPORTS"));
    CHECK_NOTHROW(rig.connect(0, 1, kControl));
  }
  SECTION("none in common") {
    Rig rig(2, Placement::together);
    rig.peers[0].member.transports = only(CONVOKE_TRANSPORT_SHM);
    rig.peers[1].member.transports = only(CONVOKE_TRANSPORT_TCP);
    rig.start();
    CHECK_THAT(rig.fail_to_connect(0, 1, kLane).attempts, contains("neither shm nor tcp"));
  }
}

TEST_CASE("a lane falls back to TCP when either end cannot use a segment") {
  const bool dialler_fails = GENERATE(true, false);
  Rig rig(2, Placement::together);
  rig.start();
  auto sandboxed = std::async(std::launch::async, [&] {
    const bool filtered =
        dialler_fails ? forbid(SYS_memfd_create, 0) : forbid(SYS_mmap, MAP_SHARED);
    rig.connect(0, 1, kLane);
    return filtered;
  });
  REQUIRE(sandboxed.get());
  for (const int rank : {0, 1}) {
    REQUIRE(rig[rank].seen.connected.size() == 1);
    CHECK(rig[rank].seen.connected[0].connection.transports.has(CONVOKE_TRANSPORT_TCP));
  }
}

TEST_CASE("a lane falls back to TCP rather than use up the program's address space") {
  Rig rig(2, Placement::together);
  rig.start();
  rlimit usual = {};
  REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
  const size_t used = std::stoull(os::small_file("/proc/self/statm")) * os::page_size();
  const rlimit tight = {used + used / 4, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
  rig.connect(0, 1, kLane);
  REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);
  CHECK(rig[0].seen.connected.at(0).connection.transports.has(CONVOKE_TRANSPORT_TCP));
}

TEST_CASE("members that both dial get one and the same connection") {
  const auto placement = GENERATE(Placement::together, Placement::apart);
  const Purpose purpose = GENERATE(kControl, kLane);
  const int first = GENERATE(0, 1);
  const int head_start = GENERATE(range(0, 40));  // turns of the loop: every step of the handshake
  CAPTURE(placement, purpose.control, first, head_start);

  Rig rig(2, placement);
  rig.start();
  rig[first].network->dial(1 - first, purpose);
  rig.run_until([turn = 0, head_start]() mutable { return turn++ == head_start; });
  rig[1 - first].network->dial(first, purpose);
  rig.run_until([&] { return !rig[0].seen.connected.empty() && !rig[1].seen.connected.empty(); });
  rig.run_for(5ms);

  if (purpose.control) {
    rig[0].network->send(1, "ping");
    rig.run_until([&] { return !rig[1].seen.frames.empty(); });
  } else {
    send_bytes(rig[0].seen.connected[0].connection, "ping");
    CHECK(rig.receive(rig[1].seen.connected[0].connection, 4) == "ping");
  }
  for (const int rank : {0, 1}) {
    CHECK(rig[rank].seen.connected.size() == 1);
    CHECK(rig[rank].seen.failures.empty());
    CHECK(rig[rank].seen.closed.empty());
  }
}

TEST_CASE("every pair of many members connects once, and nothing is left open") {
  constexpr int kSize = 12;
  const auto placement = GENERATE(Placement::together, Placement::apart);
  const int descriptors = count_entries("/proc/self/fd");
  {
    Rig rig(kSize, placement);
    rig.start();
    std::mt19937 random(1);
    std::multimap<unsigned, std::pair<int, int>> pairs;  // by the time at which they dial
    for (int from = 0; from < kSize; ++from) {
      for (int to = 0; to < kSize; ++to) {
        if (from != to) pairs.emplace(random() % 3000, std::pair(from, to));
      }
    }
    const Time start = Clock::now();
    for (const auto& [microseconds, pair] : pairs) {
      rig.run_for(start + std::chrono::microseconds(microseconds) - Clock::now());
      rig[pair.first].network->dial(pair.second, kControl);
      rig[pair.first].network->dial(pair.second, kLane);
    }
    for (Rig::Rank& rank : rig.ranks) {
      rig.run_until([&] { return rank.seen.connected.size() >= 2 * size_t{kSize - 1}; });
    }
    rig.run_for(20ms);
    for (const Rig::Rank& rank : rig.ranks) {
      CHECK(rank.seen.connected.size() == 2 * size_t{kSize - 1});
      CHECK(rank.seen.failures.empty());
      CHECK(rank.seen.closed.empty());
    }
  }
  CHECK(count_entries("/proc/self/fd") == descriptors);
}

TEST_CASE("a forgotten group's lanes can be dialled again") {
  Rig rig(2, Placement::together);
  rig.start();
  rig.connect(0, 1, kLane);
  rig[0].network->forget(kLane.group);
  rig[1].network->forget(kLane.group);
  rig.connect(1, 0, kLane);
  CHECK(rig[0].seen.connected.size() == 2);
}

TEST_CASE("addresses that lead nowhere, or to the wrong process, are passed over") {
  const HeldPort silent(Manner::silent);
  const HeldPort closed(Manner::refuses);
  Rig rig(4, Placement::apart);
  rig[3].identity.job ^= 1;
  rig.hosts[1]->advertised = {
      closed.address(), {"127.0.0.1", rig.peers[2].port}, {"127.0.0.1", rig.peers[3].port}};

  SECTION("until one leads to the member") {
    rig.hosts[1]->advertised.push_back(silent.address());
    rig.start();
    rig.connect(0, 1, kControl);
    CHECK(rig[1].seen.connected.size() == 1);
  }
  SECTION("and are listed if none does") {
    rig.hosts[1]->addresses.clear();
    rig.start();
    const DialFailure failure = rig.fail_to_connect(0, 1);
    CHECK_FALSE(failure.member_gone);
    CHECK_THAT(failure.attempts,
               contains(text("127.0.0.1:{} (connection refused)", closed.port)) &&
                   contains(text("{} (another rank of this job", rig.peers[2].port)) &&
                   contains(text("{} (it belongs to another job", rig.peers[3].port)) &&
                   contains("CONVOKE_PORTS") && contains("CONVOKE_ADVERTISE"));
  }
  CHECK(rig[2].seen.connected.empty());
  CHECK(rig[3].seen.connected.empty());
}

TEST_CASE("the dialler resolves an advertised name") {
  Rig rig(2, Placement::apart);
  rig.hosts[1]->addresses.clear();
  rig.hosts[1]->advertised = {{"localhost", rig.peers[1].port}};
  rig.start();
  rig.connect(0, 1, kControl);
  CHECK(rig[1].seen.connected.size() == 1);
}

TEST_CASE("members with different secrets get no connection") {
  Rig rig(2, GENERATE(Placement::together, Placement::apart));
  rig[1].identity.key = GENERATE("", "barley");
  rig.start();
  for (const int from : {0, 1}) {
    const DialFailure failure = rig.fail_to_connect(from, 1 - from);
    CHECK_FALSE(failure.member_gone);
    CHECK_THAT(failure.attempts, contains("CONVOKE_SECRET") && !contains("sesame"));
    CHECK(rig[1 - from].seen.connected.empty());
  }
}

TEST_CASE("a member is gone only when a route that led to it refuses") {
  SECTION("on this host, even if they never connected") {
    Rig rig(2, Placement::together);
    if (GENERATE(false, true)) rig.peers[1].member.transports = only(CONVOKE_TRANSPORT_TCP);
    rig.start();
    rig[1].end();
    CHECK(rig.fail_to_connect(0, 1, kControl).member_gone);
    CHECK(rig.fail_to_connect(0, 1, kLane).member_gone);
  }
  SECTION("elsewhere, whoever dialled, and without waiting for silent addresses") {
    const HeldPort silent(Manner::silent);
    Rig rig(2, Placement::apart);
    rig.hosts[1]->advertised = {silent.address()};
    rig.start();
    const int dialler = GENERATE(0, 1);
    rig.connect(dialler, 1 - dialler, kControl);
    rig.run_until([&] { return !rig[0].network->is_probing(); });
    rig[1].end();
    rig.run_until([&] { return !rig[0].seen.closed.empty(); });
    CHECK(rig.fail_to_connect(0, 1).member_gone);
  }
  SECTION("when the next job has taken its port") {
    Rig rig(2, Placement::apart);
    rig.start();
    rig.connect(0, 1, kLane);
    rig[1].end();
    const uint16_t port = rig.peers[1].port;
    rig[1].identity.job ^= 1;
    rig[1].listeners = Listeners::open({.local = true, .ports = {port, port}}, list_interfaces());
    rig.start(rig[1], kPatience);
    const DialFailure failure = rig.fail_to_connect(0, 1);
    CHECK(failure.member_gone);
    CHECK_THAT(failure.attempts, contains("another job"));
  }
  SECTION("not when it has always refused, although it dialled us") {
    const HeldPort closed(Manner::refuses);
    Rig rig(2, Placement::apart);
    rig.peers[1].port = closed.port;
    rig.start();
    rig.connect(1, 0, kControl);
    CHECK_FALSE(rig.fail_to_connect(0, 1, kLane).member_gone);
  }
  SECTION("not when it falls silent") {
    Rig rig(2, Placement::apart);
    rig.start(1s);
    rig.connect(0, 1, kLane);
    rig[1].end();
    const HeldPort silent(Manner::silent, rig.peers[1].port);
    const DialFailure failure = rig.fail_to_connect(0, 1);
    CHECK_FALSE(failure.member_gone);
    CHECK_THAT(failure.attempts, contains("no answer"));
  }
}

}  // namespace convoke::network
