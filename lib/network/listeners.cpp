#include "network/listeners.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <thread>

#include "base/error.hpp"
#include "base/random.hpp"
#include "network/sockets.hpp"
#include "os/local_socket.hpp"

namespace convoke::network {
namespace {

constexpr IpAddress kAnyV6 = {};
constexpr IpAddress kAnyV4 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

// Returns false if the port is in use. Leaves out an address that this host cannot listen on, such
// as an IPv6 address that is still tentative.
bool add_listener(TcpListeners& binding, const IpAddress& address) {
  const Endpoint endpoint = {address, binding.port};
  const SocketAddress target(endpoint);
  os::Descriptor socket = open_tcp_socket(address.family());
  if (socket && address == kAnyV6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (!socket || ::bind(socket.get(), target.get(), target.size()) != 0 ||
      ::listen(socket.get(), INT_MAX) != 0) {  // the kernel caps the backlog
    const int code = errno;
    if (code == EADDRINUSE) return false;
    if (code == EADDRNOTAVAIL || code == EAFNOSUPPORT) return true;
    fail(CONVOKE_ERROR_SYSTEM, "cannot listen on {}: {}", endpoint.to_string(), explain(code));
  }
  binding.port = own_end(socket.get()).port;
  binding.sockets.push_back(std::move(socket));
  binding.addresses.push_back(address);
  return true;
}

// Each rank of a host starts its search at a different port. Two that bind one port at once can
// both fail, so the range is searched several times before it counts as full.
TcpListeners find_port(const JoinOptions& options, std::span<const IpAddress> addresses) {
  constexpr int kSearches = 10;
  constexpr auto kPause = std::chrono::milliseconds(10);
  const auto [first, last] = options.ports;
  const int count = first == 0 ? 1 : last - first + 1;
  const bool everywhere = !options.local && options.interfaces.empty();
  for (int search = 0; search < kSearches; ++search) {
    for (int i = 0; i < count; ++i) {
      auto binding = TcpListeners::open(first + (options.rank + i) % count, addresses, everywhere);
      if (binding) return std::move(*binding);
    }
    std::this_thread::sleep_for(kPause);
  }
  if (first == 0) fail(CONVOKE_ERROR_SYSTEM, "cannot listen: every port of this host is in use");
  fail(CONVOKE_ERROR_SYSTEM,
       "cannot listen: every port of CONVOKE_PORTS={}-{} is in use; the range needs a free port "
       "for each rank of this host",
       first, last);
}

std::vector<IpAddress> one_loopback_address(std::span<const InterfaceAddress> interfaces) {
  for (const InterfaceAddress& entry : interfaces) {
    if (entry.address.is_loopback()) return {entry.address};
  }
  return {};
}

}  // namespace

std::optional<TcpListeners> TcpListeners::open(uint16_t port, std::span<const IpAddress> addresses,
                                               bool everywhere) {
  TcpListeners binding = {.port = port};
  if (everywhere) {
    if (!add_listener(binding, kAnyV6)) return std::nullopt;
    if (binding.sockets.empty() && !add_listener(binding, kAnyV4)) return std::nullopt;
    binding.addresses.assign(addresses.begin(), addresses.end());
    return binding;
  }
  for (const IpAddress& address : addresses) {
    if (!add_listener(binding, address)) return std::nullopt;
  }
  return binding;
}

TcpListeners listen_within(const JoinOptions& options,
                           std::span<const InterfaceAddress> interfaces) {
  return find_port(options, options.local ? one_loopback_address(interfaces)
                                          : select_addresses(interfaces, options.interfaces));
}

Listeners Listeners::open(const JoinOptions& options,
                          std::span<const InterfaceAddress> interfaces) {
  Listeners listeners = {listen_within(options, interfaces), "convoke-" + to_hex(random_bytes(8))};
  listeners.sockets.push_back(os::listen_locally(listeners.local_name));
  listeners.beacon = os::open_beacon(listeners.local_name);
  return listeners;
}

PeerAddresses own_addresses(Member member, const Listeners& listeners, const JoinOptions& options,
                            std::span<const InterfaceAddress> interfaces,
                            std::optional<IpAddress> toward_store) {
  if (options.advertised.size() > kMostAddresses) {
    refuse("CONVOKE_ADVERTISE lists {} addresses, and the limit is {}", options.advertised.size(),
           kMostAddresses);
  }
  HostAddresses host = {.addresses = listeners.addresses, .advertised = options.advertised};
  // The address toward the store goes first, so that cutting the list to its limit keeps it.
  if (const auto found = std::ranges::find(host.addresses, toward_store);
      found != host.addresses.end()) {
    host.toward_store = toward_store;
    std::rotate(host.addresses.begin(), found, found + 1);
  }
  host.addresses.resize(std::min(host.addresses.size(), kMostAddresses));
  host.nics = nics_of(host.addresses, interfaces);
  return {std::move(member), listeners.local_name, listeners.port, random_bytes(16),
          std::make_shared<HostAddresses>(std::move(host))};
}

}  // namespace convoke::network
