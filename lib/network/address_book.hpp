// What this rank knows about reaching each member: its addresses, and what has worked so far.
#pragma once

#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "network/interfaces.hpp"
#include "network/peer_addresses.hpp"
#include "network/race.hpp"
#include "network/rails.hpp"

namespace convoke::network {

// How this host sends on a rail, which is a pair of interfaces on two hosts.
struct RailRoute {
  RailEnds ends() const { return {source, target.address}; }

  IpAddress source;
  Endpoint target;
  std::string interface;
  bool needs_binding = false;  // the routing table prefers another interface on the same subnet
};

// Binds a socket to the route's source, before it connects. False on failure.
bool tie_to_route(int socket, const RailRoute& route);

// The network that a route's packets would cross. `nothing` if the kernel has no route.
enum class Medium : uint8_t { payload, management, nothing };

// Ends every message about payload that had no other way to go.
inline constexpr std::string_view kManagementAdvice =
    "payload never crosses the cluster file's management_interfaces, so check that the data "
    "network is up and joins these two hosts";

class AddressBook {
 public:
  explicit AddressBook(std::vector<InterfaceAddress> own_interfaces)
      : own_interfaces_(std::move(own_interfaces)) {}

  // Adds the members from `first` on. Those whose beacons (os/local_socket.hpp) it can see share
  // this host.
  void add(MemberId first, std::vector<PeerAddresses> peers);

  const PeerAddresses& peer(MemberId member) const { return entries_.at(member).peer; }
  const HostAddresses& host(MemberId member) const { return *peer(member).host; }
  bool shares_host(MemberId member) const { return entries_.at(member).shares_host; }

  // Best first.
  std::vector<Route> tcp_routes(MemberId member) const;

  bool is_own(const IpAddress& address) const;
  bool has_own_management() const;

  // Whether the address has led to some member, or is on one of this host's subnets.
  bool ought_to_work(const IpAddress& address) const;

  // Whether the member is on another host, and either host has a management interface. If not, all
  // routes count as payload routes.
  bool must_avoid_management(MemberId member) const;
  Medium medium(MemberId member, const Route& route) const;

  // A clause that says how an open connection crosses the management network. Empty if it does not.
  std::string management_crossing(MemberId member, const RailEnds& ends) const;

  std::vector<RailEnds> rails(MemberId self, MemberId member) const {
    return pair_interfaces(host(self), host(member), self < member);
  }

  // Nothing, unless this host can send the rail's packets through the rail's own interface.
  std::optional<RailRoute> rail_route(MemberId self, MemberId member, size_t rail) const;

  // The route that an open connection takes, as needed to dial the member by it again.
  RailRoute route_of(MemberId member, int socket, bool dialled_here) const;

  // False while the kernel would send the route's packets through a management interface instead.
  bool keeps_to_its_network(const RailRoute& route) const;

  void note_reached(MemberId member, const Route& route);
  void note_dialled_from(const IpAddress& source) { working_addresses_.insert(source); }

  // Whether the route is known to have led to the member, so that its refusal suggests death.
  bool is_proven(MemberId member, const Route& route) const;
  bool has_proven_route(MemberId member) const;

  // Whether the member's beacon was on this host and no longer is.
  bool has_left_this_host(MemberId member) const;

 private:
  struct Entry {
    PeerAddresses peer;
    bool shares_host = false;
    std::vector<Endpoint> proven;  // those that have led to it, the latest first
  };

  bool shares_subnet(const IpAddress& address) const;
  bool is_own_management(const std::string& device) const;
  std::vector<IpAddress> ranked_addresses(const Entry& entry) const;

  std::unordered_map<MemberId, Entry> entries_;
  std::vector<InterfaceAddress> own_interfaces_;
  std::set<IpAddress> working_addresses_;  // of any member, since members share hosts
};

}  // namespace convoke::network
