// Ranks of one transport, joined by real sockets, in one process.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <map>
#include <vector>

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

struct Mesh {
  Mesh(convoke_transport kind, int size) {
    const TransportSet only = TransportSet::only(kind);
    for (int rank = 0; rank < size; ++rank) {
      transports.push_back(std::make_unique<Transports>(LaneShape{rank, size, kLargestMessage}));
      for (int peer = 0; peer < rank; ++peer) {
        auto [mine, theirs] = connected_sockets(kind);
        channels[{rank, peer}] = transports[rank]->open(peer, {only, std::move(mine)}, chosen);
        channels[{peer, rank}] = transports[peer]->open(rank, {only, std::move(theirs)}, chosen);
      }
    }
  }

  Channel& operator()(int rank, int peer) { return *channels.at({rank, peer}); }

  void kill(int rank) {
    std::erase_if(channels, [&](const auto& entry) { return entry.first.first == rank; });
    transports[rank].reset();
  }

  std::atomic<convoke_transport> chosen = CONVOKE_TRANSPORT_NONE;
  std::vector<std::unique_ptr<Transports>> transports;
  std::map<std::pair<int, int>, std::unique_ptr<Channel>> channels;
};

}  // namespace convoke::test
