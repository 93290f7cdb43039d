#include "network/failover/failover.hpp"

namespace convoke::network {

Failover::Failover(DialContext dialling, Outages& outages, Duration peer_timeout)
    : context_{.dialling = dialling,
               .outages = outages,
               .meters = meters_,
               .peer_timeout = peer_timeout,
               .on_finished = [this](MemberId member, ConnectionId id) {
                 keepers_.erase({member, id});
               }} {
  if (!dialling.book.has_own_management() || dialling.identity.is_meeting) return;
  routes_.emplace(dialling.loop,
                  [this] { for_each([](SocketKeeper& keeper) { keeper.on_routes_changed(); }); });
}

std::shared_ptr<LaneSocket> Failover::keep(Established& connection,
                                           std::optional<RailRoute> primary) {
  const ConnectionId id = connection.id;
  const Target lane = connection.target.lane();
  const auto socket =
      std::make_shared<LaneSocket>(connection.stream.release(), primary.has_value());
  if (connection.is_broken) socket->detach();
  {
    const LaneSocket::Lock shared = socket->lock();
    if (primary && !primary->needs_binding) {
      shared->crossing = context_.dialling.book.management_crossing(lane.member, primary->ends());
    }
    // The lane's thread calls this. A keeper clears it when it ends, which may be before the posted
    // call runs, so that call checks it.
    shared->wake_keeper = [this, member = lane.member, id, weak = std::weak_ptr(socket),
                           loop = context_.dialling.loop]() mutable {
      loop.post([this, member, id, weak] {
        const std::shared_ptr<LaneSocket> kept = weak.lock();
        if (kept && kept->lock()->wake_keeper) find(member, id)->wake();
      });
    };
  }
  keepers_.try_emplace({lane.member, id}, context_, lane, id, connection.acceptance,
                       std::move(primary), socket);
  return {socket.get(), [socket](LaneSocket*) { socket->close(); }};
}

SocketKeeper* Failover::find(MemberId member, ConnectionId id) {
  const auto found = keepers_.find({member, id});
  return found != keepers_.end() ? &found->second : nullptr;
}

bool Failover::has_socket_to(MemberId member) const {
  return keepers_.lower_bound({member, 0}) != keepers_.lower_bound({member + 1, 0});
}

bool Failover::is_delivering() const {
  return std::ranges::any_of(keepers_,
                             [](const auto& entry) { return entry.second.is_delivering(); });
}

}  // namespace convoke::network
