// Holds a SocketKeeper for each of a rank's lane sockets.
#pragma once

#include <map>

#include "network/failover/route_monitor.hpp"
#include "network/failover/socket_keeper.hpp"

namespace convoke::network {

class Failover {
 public:
  Failover(DialContext dialling, Outages& outages, Duration peer_timeout);

  void deliver_to(ControlNetwork::Observer& observer) { context_.observer = &observer; }

  // Takes over the connection's socket, and returns the lane's pointer to it. Dropping that pointer
  // closes the socket. `primary` is the route to fail back to.
  std::shared_ptr<LaneSocket> keep(Established& connection, std::optional<RailRoute> primary);

  // Null unless that socket leads to the member.
  SocketKeeper* find(MemberId member, ConnectionId id);

  void for_each(auto visit) {
    for (auto& [key, keeper] : keepers_) visit(keeper);
  }

  void for_each_to(MemberId member, auto visit) {
    const auto end = keepers_.lower_bound({member + 1, 0});
    for (auto kept = keepers_.lower_bound({member, 0}); kept != end; ++kept) visit(kept->second);
  }

  bool has_socket_to(MemberId member) const;
  bool is_delivering() const;
  const PathMeters& meters() const { return meters_; }

 private:
  using Key = std::pair<MemberId, ConnectionId>;

  PathMeters meters_;
  SocketKeeper::Context context_;
  std::map<Key, SocketKeeper> keepers_;
  std::optional<RouteMonitor> routes_;  // if this host has a management interface
};

}  // namespace convoke::network
