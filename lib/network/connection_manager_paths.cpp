// A lane's connection, and its further rails and flows. It does without any that cannot be made.
#include "base/log.hpp"
#include "network/connection_manager.hpp"
#include "network/sockets.hpp"
#include "os/routes.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {
namespace {

Target lane_of(Target path) {
  path.purpose.rail = path.purpose.flow = 0;
  return path;
}

}  // namespace

Connection ConnectionManager::make_lane(Established connection) {
  Connection lane = {TransportSet::only(CONVOKE_TRANSPORT_SHM), connection.stream.release()};
  lane.segment = std::move(connection.segment);
  if (connection.is_local) return lane;
  lane.tls = std::move(connection.stream.tls);

  const PeerAddresses& own = book_.peer(identity_.self);
  const PeerAddresses& peer = book_.peer(connection.target.member);
  lane.transports.bits = own.member.transports.bits & peer.member.transports.bits;
  lane.transports.remove(CONVOKE_TRANSPORT_SHM);

  const RailEnds ends = {own_end(lane.socket.get()).address, peer_end(lane.socket.get()).address};
  if (ends.own.is_loopback() || ends.own == ends.peer) {
    os::use_cheapest_congestion_control(lane.socket.get());
    return lane;
  }
  std::optional<Endpoint> dialled;
  if (connection.dialled_here) dialled = peer_end(lane.socket.get());
  lane.paths = offer_paths(connection.target, ends, dialled);
  if (book_.must_avoid_management(connection.target.member)) {
    lane.guard_route = make_guard(connection.target, ends);
  }
  return lane;
}

// The lane's thread calls the guard, so it leaves all work on this object to the loop.
RouteGuard ConnectionManager::make_guard(const Target& lane, const RailEnds& ends) {
  return [this, lane, ends, loop = loop_, crossing = book_.management_crossing(lane.member, ends)](
             int rank, std::weak_ptr<const os::Descriptor> socket) mutable {
    if (!crossing.empty()) fail(CONVOKE_ERROR_PEER_LOST, "{}; {}", crossing, kManagementAdvice);
    loop.post([this, lane, ends, rank, socket = std::move(socket)] {
      if (!routes_) return;
      routes_->add(
          lane.member, ends, socket, [this, lane, rank](const std::string& later_crossing) {
            const Member& self = book_.peer(identity_.self).member;
            const std::string message =
                text("rank {} ({}, pid {}) cannot go on: {}; {}", rank, self.host_name, self.pid,
                     later_crossing, kManagementAdvice);
            observer_->on_rerouted(lane.purpose.group, {CONVOKE_ERROR_PEER_LOST, message, {rank}});
          });
    });
  };
}

// The lane's thread calls the source's functions, so they leave all work on this object to the
// loop.
std::shared_ptr<PathSource> ConnectionManager::offer_paths(const Target& lane, const RailEnds& ends,
                                                           std::optional<Endpoint> dialled) {
  const auto paths = std::make_shared<LanePaths>(LanePaths{.ends = ends, .dialled = dialled});
  const std::weak_ptr<LanePaths> weak = paths;
  const auto rails = [this, lane, weak, loop = loop_]() mutable {
    loop.post([this, lane, weak] {
      if (const auto wanted = weak.lock()) dial_rails(lane, *wanted);
    });
  };
  const auto flow = [this, lane, weak, loop = loop_](size_t rail) mutable {
    loop.post([this, lane, weak, rail] {
      if (const auto wanted = weak.lock()) dial_flow(lane, *wanted, rail);
    });
  };
  auto source = std::make_shared<PathSource>(rails, flow, dialled.has_value(), peer_timeout_);
  source->set_interface(
      0, os::outgoing_interface(ends.own.significant_bytes(), ends.peer.significant_bytes()));
  paths->source = source;
  paths_[lane] = paths;
  return source;
}

void ConnectionManager::dial_rails(Target lane, const LanePaths& paths) {
  const std::vector<RailEnds> all = book_.rails(identity_.self, lane.member);
  for (size_t i = 0; i < all.size(); ++i) {
    lane.purpose.rail = i + 1;
    if (!covers(paths.ends, all[i], book_.host(identity_.self), book_.host(lane.member)) &&
        book_.rail_route(identity_.self, lane.member, lane.purpose.rail)) {
      dial(lane.member, lane.purpose);
    }
  }
}

void ConnectionManager::dial_flow(Target lane, LanePaths& paths, size_t rail) {
  lane.purpose.rail = rail;
  do {
    lane.purpose.flow = ++paths.last_flow;
  } while (lane.purpose.flow == 0 || dials_.contains(lane));
  start_dial(lane, rail == 0 ? paths.dialled : std::nullopt);
}

std::shared_ptr<PathSource> ConnectionManager::source_for(const Target& path) const {
  const auto paths = paths_.find(lane_of(path));
  return paths != paths_.end() ? paths->second->source.lock() : nullptr;
}

bool ConnectionManager::admits_path(const Target& path) const {
  return !lanes_.contains(path) && source_for(path) &&
         (path.purpose.rail == 0 ||
          book_.rail_route(identity_.self, path.member, path.purpose.rail));
}

// One that is dropped here closes before the member has put any payload on it.
void ConnectionManager::adopt_path(Established connection) {
  const auto [member, purpose] = connection.target;
  if (purpose.flow == 0) lanes_.insert(connection.target);
  const auto source = source_for(connection.target);
  const auto route = book_.rail_route(identity_.self, member, purpose.rail);
  if (!source || connection.is_local || (purpose.rail != 0 && !route)) {
    if (connection.dialled_here) report_failed_path(connection.target);
    return;
  }

  auto socket = std::make_shared<const os::Descriptor>(connection.stream.release());
  const RailEnds ends = {own_end(socket->get()).address, peer_end(socket->get()).address};
  if (route) source->set_interface(purpose.rail, route->interface);
  std::string name = text("{} to {}", source->interface(purpose.rail),
                          (route ? route->target.address : ends.peer).to_string());
  const char* kind = purpose.flow == 0 ? "rail" : "further flow";
  if (route && route->needs_binding) {
    os::bind_to_interface(socket->get(), route->interface);
  } else if (routes_) {
    routes_->add(
        member, ends, socket, [self = identity_.self, kind, name](const std::string& crossing) {
          log(CONVOKE_LOG_WARNING, "rank {} closes a {} ({}): {}", self, kind, name, crossing);
        });
  }
  log(CONVOKE_LOG_DEBUG, "rank {} has a {} to rank {}: {}", identity_.self, kind, member, name);
  source->add({purpose.rail, purpose.flow != 0, connection.dialled_here, std::move(name),
               std::move(socket), std::move(connection.stream.tls)});
}

// The member may yet dial a rail that this rank cannot, but not a further flow.
void ConnectionManager::report_failed_path(const Target& path) {
  const auto source = source_for(path);
  if (source && path.purpose.flow != 0) {
    source->add({.rail = path.purpose.rail, .is_further_flow = true, .dialled_here = true});
  }
}

}  // namespace convoke::network
