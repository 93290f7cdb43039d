#pragma once

#include <span>
#include <string>
#include <vector>

#include "network/interfaces.hpp"
#include "network/join_options.hpp"
#include "network/peer_addresses.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

// Sockets that listen on one port. `open` listens on every address of this host if `everywhere`,
// and otherwise on those given. It returns nothing if the port is in use. Port 0 means any free
// one.
struct TcpListeners {
  static std::optional<TcpListeners> open(uint16_t port, std::span<const IpAddress> addresses,
                                          bool everywhere);

  uint16_t port = 0;
  std::vector<os::Descriptor> sockets;
  std::vector<IpAddress> addresses;  // those at which peers can reach the sockets
};

// On a port and the interfaces that the options allow. Throws if there is none.
TcpListeners listen_within(const JoinOptions& options,
                           std::span<const InterfaceAddress> interfaces);

// The sockets on which a rank can be found.
struct Listeners : TcpListeners {
  static Listeners open(const JoinOptions& options, std::span<const InterfaceAddress> interfaces);

  std::string local_name;  // of the last socket, which is a Unix one
  os::Descriptor beacon;
};

PeerAddresses own_addresses(Member member, const Listeners& listeners, const JoinOptions& options,
                            std::span<const InterfaceAddress> interfaces,
                            std::optional<IpAddress> toward_store);

}  // namespace convoke::network
