// Ranks of one transport, joined by real sockets, in one process.
//
//   TEST_TRANSPORTS    those to test; default: shm,tcp,tls. "tls" is tcp with encryption
//   TEST_RDMA_DEVICES  lists that the ranks take by turns, such as rxe0/rxe1 or rxe0,rxe1
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <map>
#include <vector>

#include "base/parse.hpp"
#include "support/catch.hpp"
#include "transports/transports.hpp"

namespace convoke::test {

inline constexpr size_t kLargestMessage = 256 * 1024;

inline std::array<os::Descriptor, 2> connected_sockets(convoke_transport kind) {
  if (kind == CONVOKE_TRANSPORT_SHM) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    return {os::Descriptor(ends[0]), os::Descriptor(ends[1])};
  }
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const os::Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  REQUIRE(bind(listener.get(), generic, size) == 0);
  REQUIRE(listen(listener.get(), 1) == 0);
  REQUIRE(getsockname(listener.get(), generic, &size) == 0);
  std::array<os::Descriptor, 2> ends = {os::Descriptor(socket(AF_INET, SOCK_STREAM, 0))};
  REQUIRE(connect(ends[0].get(), generic, size) == 0);
  ends[1] = os::Descriptor(accept(listener.get(), nullptr, nullptr));
  const int on = 1;
  for (const auto& end : ends) setsockopt(end.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return ends;
}

void repeat_until(auto done, auto action) {
  const Time limit = from_now(std::chrono::seconds(120));
  while (!done() && Clock::now() < limit) action();
  REQUIRE(done());
}

// `carry` moves bytes between the two sockets, if they are not joined.
inline std::array<std::unique_ptr<network::Tls>, 2> shake_hands(
    int dialler, int acceptor, const std::function<void()>& carry = [] {}) {
  using network::Tls;
  std::array ends = {std::make_unique<Tls>(dialler, "test", "key"),
                     std::make_unique<Tls>(acceptor, [](std::string_view) { return "key"; })};
  const auto is_done = [&](int end) { return ends[end]->handshake() == Tls::Progress::done; };
  repeat_until([&] { return is_done(0) + is_done(1) == 2; }, carry);
  return ends;
}

struct PairKind {
  PairKind(convoke_transport transport,
           bool has_tls = false)  // NOLINT(google-explicit-constructor)
      : transport(transport), has_tls(has_tls) {}

  convoke_transport transport;
  bool has_tls;
};

inline std::array<Connection, 2> connections(PairKind kind, TransportSet fallbacks = {}) {
  auto sockets = connected_sockets(kind.transport);
  fallbacks.add(kind.transport);
  std::array<std::unique_ptr<network::Tls>, 2> tls;
  if (kind.has_tls) tls = shake_hands(sockets[0].get(), sockets[1].get());
  std::array<Connection, 2> ends;
  for (const int end : {0, 1}) {
    ends[end] = {.transports = fallbacks, .tls = std::move(tls[end])};
    if (kind.transport == CONVOKE_TRANSPORT_SHM) {
      ends[end].local_socket = std::move(sockets[end]);
    } else {
      ends[end].socket = std::make_shared<network::LaneSocket>(std::move(sockets[end]));
    }
  }
  if (kind.transport == CONVOKE_TRANSPORT_SHM) {
    const os::Descriptor segment = os::create_segment(kPairSegmentBytes);
    for (Connection& end : ends) end.segment = os::Mapping::of_segment(segment);
  }
  return ends;
}

inline std::vector<PairKind> tested_transports() {
  const char* names = std::getenv("TEST_TRANSPORTS");
  std::vector<PairKind> kinds;
  for (const std::string_view name : parse::split(names != nullptr ? names : "shm,tcp,tls", ',')) {
    const auto* found = std::ranges::find(kTransportNames, name == "tls" ? "tcp" : name);
    REQUIRE(found != kTransportNames.end());
    // Verbs joins hosts, so its negotiation is encrypted.
    kinds.emplace_back(static_cast<convoke_transport>(found - kTransportNames.begin()),
                       name == "tls" || name == "verbs");
  }
  return kinds;
}

inline LaneShape shape_of(int rank, int size, size_t largest_message = kLargestMessage) {
  LaneShape shape{rank, size, largest_message};
  if (const char* devices = std::getenv("TEST_RDMA_DEVICES")) {
    const std::vector<std::string_view> lists = parse::split(devices, '/');
    for (const std::string_view name : parse::split(lists[rank % lists.size()], ',')) {
      shape.rdma.devices.emplace_back(name);
    }
  }
  return shape;
}

// Each pair may use one transport alone, so none falls back unnoticed.
struct Mesh {
  Mesh(PairKind kind, int size) {
    for (int rank = 0; rank < size; ++rank) {
      transports.push_back(std::make_unique<Transports>(shape_of(rank, size)));
      for (int peer = 0; peer < rank; ++peer) {
        auto [mine, theirs] = connections(kind);
        open(rank, peer, std::move(mine));
        open(peer, rank, std::move(theirs));
        repeat_until(
            [&] {
              return chosen[{rank, peer}] == kind.transport &&
                     chosen[{peer, rank}] == kind.transport;
            },
            [&] {
              (*this)(rank, peer).peek();
              (*this)(peer, rank).peek();
            });
      }
    }
  }

  Channel& operator()(int rank, int peer) { return *channels.at({rank, peer}); }

  void open(int rank, int peer, Connection connection) {
    const std::pair ends(rank, peer);
    channels[ends] = transports[rank]->open(peer, std::move(connection), chosen[ends]);
  }

  void kill(int rank) {
    std::erase_if(channels, [&](const auto& entry) { return entry.first.first == rank; });
    transports[rank].reset();
  }

  std::map<std::pair<int, int>, std::atomic<convoke_transport>> chosen;
  std::vector<std::unique_ptr<Transports>> transports;
  std::map<std::pair<int, int>, std::unique_ptr<Channel>> channels;
};

}  // namespace convoke::test
