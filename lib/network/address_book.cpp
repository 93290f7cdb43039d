#include "network/address_book.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "network/sockets.hpp"
#include "os/local_socket.hpp"
#include "os/routes.hpp"

namespace convoke::network {

using Lookup = os::BeaconFinder::Lookup;

bool tie_to_route(int socket, const RailRoute& route) {
  const SocketAddress source({route.source, 0, route.target.scope});
  return ::bind(socket, source.get(), source.size()) == 0 &&
         (!route.needs_binding || os::bind_to_interface(socket, route.interface));
}

void AddressBook::add(MemberId first, std::vector<PeerAddresses> peers) {
  const os::BeaconFinder finder;
  std::set<const HostAddresses*> other_hosts;
  for (PeerAddresses& peer : peers) {
    const bool shares_host = !other_hosts.contains(peer.host.get()) &&
                             finder.look_for(peer.local_name) == Lookup::present;
    if (!shares_host) other_hosts.insert(peer.host.get());
    entries_[first++] = {std::move(peer), shares_host};
  }
}

std::vector<Route> AddressBook::tcp_routes(MemberId member) const {
  const Entry& entry = entries_.at(member);
  const uint16_t own_port = entry.peer.port;
  std::vector<Route> routes;
  const auto add = [&](const Route& route) {
    if (std::ranges::count(routes, route) == 0) routes.push_back(route);
  };

  for (const Endpoint& endpoint : entry.proven) add(endpoint);
  const std::vector<IpAddress> addresses = ranked_addresses(entry);
  for (const IpAddress& address : addresses) {
    if (entry.shares_host || working_addresses_.contains(address)) add(Endpoint{address, own_port});
  }
  for (const auto& [name, port] : entry.peer.host->advertised) {
    add(route_to({name, port != 0 ? port : own_port}));
  }
  for (const IpAddress& address : addresses) add(Endpoint{address, own_port});
  return routes;
}

std::vector<IpAddress> AddressBook::ranked_addresses(const Entry& entry) const {
  std::vector<IpAddress> addresses = entry.peer.host->addresses;

  // An address that this host also holds, such as docker0's, leads only to this host. If the member
  // has no other, it may be here after all, behind a sandbox that hides Unix sockets.
  const auto own = [&](const IpAddress& address) { return is_own(address); };
  if (!entry.shares_host && !std::ranges::all_of(addresses, own)) std::erase_if(addresses, own);

  const auto merit = [&](const IpAddress& address) {
    return std::tuple(entry.shares_host && address.is_loopback(), shares_subnet(address),
                      address == entry.peer.host->toward_store);
  };
  std::ranges::stable_sort(addresses, std::greater(), merit);
  return addresses;
}

bool AddressBook::shares_subnet(const IpAddress& address) const {
  return std::ranges::any_of(
      own_interfaces_, [&](const InterfaceAddress& own) { return own.subnet_holds(address); });
}

bool AddressBook::ought_to_work(const IpAddress& address) const {
  return working_addresses_.contains(address) || shares_subnet(address);
}

bool AddressBook::has_own_management() const {
  return std::ranges::any_of(own_interfaces_, &InterfaceAddress::management);
}

bool AddressBook::must_avoid_management(MemberId member) const {
  const auto is_management = [](const auto& entry) { return entry.second.management; };
  return !entries_.at(member).shares_host &&
         (has_own_management() || std::ranges::any_of(host(member).nics, is_management));
}

Medium AddressBook::medium(MemberId member, const Route& route) const {
  const auto* endpoint = std::get_if<Endpoint>(&route);
  if (endpoint == nullptr || !must_avoid_management(member)) return Medium::payload;
  if (host(member).is_management(endpoint->address)) return Medium::management;
  const std::string exit = os::outgoing_interface({}, endpoint->address.significant_bytes());
  if (exit.empty()) return Medium::nothing;
  return is_own_management(exit) ? Medium::management : Medium::payload;
}

std::string AddressBook::management_crossing(MemberId member, const RailEnds& ends) const {
  if (!must_avoid_management(member)) return "";
  const std::string name = text("{} ({})", peer(member).member.host_name, ends.peer.to_string());
  const std::string exit =
      os::outgoing_interface(ends.own.significant_bytes(), ends.peer.significant_bytes());
  if (is_own_management(exit)) {
    return text("its route to {} leaves through the management interface {}", name, exit);
  }
  const auto own = std::ranges::find(own_interfaces_, ends.own, &InterfaceAddress::address);
  if (host(member).is_management(ends.peer) || (own != own_interfaces_.end() && own->management)) {
    return text("its connection to {} is on the management network", name);
  }
  return "";
}

bool AddressBook::is_own_management(const std::string& device) const {
  return std::ranges::any_of(own_interfaces_, [&](const InterfaceAddress& own) {
    return own.management && own.device() == device;
  });
}

std::optional<RailRoute> AddressBook::rail_route(MemberId self, MemberId member,
                                                 size_t rail) const {
  const std::vector<RailEnds> all = rails(self, member);
  if (rail == 0 || rail > all.size()) return std::nullopt;
  const auto [source, target] = all[rail - 1];
  const auto own = std::ranges::find(own_interfaces_, source, &InterfaceAddress::address);
  if (own == own_interfaces_.end()) return std::nullopt;

  RailRoute route = {source, {target, peer(member).port}, own->device()};
  route.needs_binding = route.interface != os::outgoing_interface(source.significant_bytes(),
                                                                  target.significant_bytes());
  if (!route.needs_binding) return route;
  // A socket that is bound to an interface is reset by a packet that comes in through another. So
  // it is bound only if replies are sure to come back the same way.
  const bool may_bind =
      own->subnet_holds(target) && (!source.is_v4() || os::has_strict_arp(route.interface));
  return may_bind ? std::optional(route) : std::nullopt;
}

RailRoute AddressBook::route_of(MemberId member, int socket, bool dialled_here) const {
  RailRoute route = {own_end(socket).address, peer_end(socket)};
  if (!dialled_here) route.target.port = peer(member).port;
  const auto own = std::ranges::find(own_interfaces_, route.source, &InterfaceAddress::address);
  route.interface = own != own_interfaces_.end() ? own->device() : route.source.to_string();
  return route;
}

bool AddressBook::keeps_to_its_network(const RailRoute& route) const {
  return route.needs_binding || is_own_management(route.interface) ||
         !is_own_management(os::outgoing_interface(route.source.significant_bytes(),
                                                   route.target.address.significant_bytes()));
}

bool AddressBook::is_own(const IpAddress& address) const {
  return address.is_loopback() ||
         std::ranges::count(own_interfaces_, address, &InterfaceAddress::address) != 0;
}

void AddressBook::note_reached(MemberId member, const Route& route) {
  Entry& entry = entries_.at(member);
  if (const auto* endpoint = std::get_if<Endpoint>(&route)) {
    std::erase(entry.proven, *endpoint);
    entry.proven.insert(entry.proven.begin(), *endpoint);
    working_addresses_.insert(endpoint->address);
  } else {
    entry.shares_host = true;
  }
}

bool AddressBook::is_proven(MemberId member, const Route& route) const {
  const Entry& entry = entries_.at(member);
  if (const auto* endpoint = std::get_if<Endpoint>(&route)) {
    return std::ranges::count(entry.proven, *endpoint) != 0;
  }
  return std::holds_alternative<LocalRoute>(route) && entry.shares_host;
}

bool AddressBook::has_proven_route(MemberId member) const {
  return entries_.at(member).shares_host || !entries_.at(member).proven.empty();
}

bool AddressBook::has_left_this_host(MemberId member) const {
  const Entry& entry = entries_.at(member);
  return entry.shares_host && os::BeaconFinder().look_for(entry.peer.local_name) == Lookup::absent;
}

}  // namespace convoke::network
