// A lane's connection, and its further rails and flows. The lane does without any that fail.
#include "base/log.hpp"
#include "network/connection_manager.hpp"
#include "os/routes.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {

Connection ConnectionManager::make_lane(Established connection) {
  const auto [member, purpose] = connection.target;
  if (connection.is_local) {
    return {TransportSet::only(CONVOKE_TRANSPORT_SHM), connection.stream.release(),
            std::move(connection.segment)};
  }
  Connection lane = {.tls = std::move(connection.stream.tls)};
  lane.transports.bits =
      book_.peer(identity_.self).member.transports.bits & book_.peer(member).member.transports.bits;
  lane.transports.remove(CONVOKE_TRANSPORT_SHM);

  std::optional<RailRoute> route = connection.route;
  if (route->source.is_loopback() || route->source == route->target.address) {
    os::use_cheapest_congestion_control(connection.stream.fd());
    route.reset();
  } else {
    lane.paths = offer_paths(connection.target, *route, connection.dialled_here);
  }
  lane.socket = failover_.keep(connection, route);
  return lane;
}

// The lane's thread calls the source's functions, so they only post work to the loop.
std::shared_ptr<PathSource> ConnectionManager::offer_paths(const Target& lane,
                                                           const RailRoute& route,
                                                           bool dialled_here) {
  const auto paths =
      std::make_shared<LanePaths>(LanePaths{.route = route, .rails = {{0, route.ends()}}});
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
  auto source = std::make_shared<PathSource>(rails, flow, dialled_here, peer_timeout_);
  source->set_interface(0, os::outgoing_interface(route.source.significant_bytes(),
                                                  route.target.address.significant_bytes()));
  paths->source = source;
  paths_[lane] = paths;
  return source;
}

void ConnectionManager::dial_rails(Target lane, LanePaths& paths) {
  paths.wants_rails = true;
  const std::vector<RailEnds> all = book_.rails(identity_.self, lane.member);
  for (size_t i = 0; i < all.size(); ++i) {
    lane.purpose.rail = i + 1;
    if (lanes_.contains(lane) ||
        share_interfaces(paths.route.ends(), all[i], book_.host(identity_.self),
                         book_.host(lane.member))) {
      continue;
    }
    const auto route = book_.rail_route(identity_.self, lane.member, lane.purpose.rail);
    if (route && !outages_.is_lost(*route)) start_dial(lane, route);
  }
}

void ConnectionManager::dial_flow(Target lane, LanePaths& paths, size_t rail) {
  lane.purpose.rail = rail;
  do {
    lane.purpose.flow = ++paths.last_flow;
  } while (lane.purpose.flow == 0 || dials_.contains(lane));
  const auto route = rail == 0 ? paths.route : book_.rail_route(identity_.self, lane.member, rail);
  route && !outages_.is_lost(*route) ? start_dial(lane, route) : report_failed_path(lane);
}

void ConnectionManager::on_path_lost(const RailEnds& path) {
  failover_.for_each([](SocketKeeper& keeper) { keeper.on_path_lost(); });
  for (auto& [member, entry] : links_) {
    if (entry.route && entry.route->ends() == path) start_replacing(member, entry);
  }
}

// A lane that connected during the outage lacks the rail, and its dial may be in a long backoff. So
// such dials start again.
void ConnectionManager::on_path_back(const RailEnds& path) {
  failover_.for_each([](SocketKeeper& keeper) { keeper.wake(); });
  const auto leads_there = [&](const Target& target) {
    return book_.host(target.member).nics.contains(path.peer);
  };
  std::erase_if(dials_, [&](const auto& entry) {
    const auto& [target, running] = entry;
    return target.purpose.rail != 0 && target.purpose.flow == 0 && leads_there(target) &&
           running.dial.failure().is_unreachable;
  });
  for (const auto& [lane, paths] : paths_) {
    if (paths->wants_rails && leads_there(lane)) dial_rails(lane, *paths);
  }
}

bool ConnectionManager::is_connected_to(MemberId member) const {
  return links_.contains(member) || failover_.has_socket_to(member);
}

// Lanes may measure different rates on one path. Other load on a host can only lower a measurement,
// so the highest counts.
PathReadings ConnectionManager::read_paths() {
  failover_.for_each([](SocketKeeper& keeper) { keeper.wake_if_receiving(); });
  PathReadings readings = failover_.meters().readings();
  for (const auto& [lane, paths] : paths_) {
    const std::shared_ptr<PathSource> source = paths->source.lock();
    for (const auto& [rail, ends] : paths->rails) {
      const auto path = readings.find(ends);
      if (!source || path == readings.end()) continue;
      const PathSource::Rate rate = source->rate(rail);
      if (rate.bytes_per_second <= path->second.bytes_per_second) continue;
      path->second.bytes_per_second = rate.bytes_per_second;
      path->second.is_set_aside = rate.is_set_aside;
    }
  }
  outages_.for_each_lost([&](MemberId member, const RailRoute& route) {
    readings.try_emplace(route.ends(), PathReading{member, route.interface}).first->second.is_lost =
        true;
  });
  return readings;
}

std::shared_ptr<PathSource> ConnectionManager::source_for(const Target& path) const {
  const auto paths = paths_.find(path.lane());
  return paths != paths_.end() ? paths->second->source.lock() : nullptr;
}

bool ConnectionManager::admits_path(const Target& path) const {
  return !lanes_.contains(path) && source_for(path) &&
         (path.purpose.rail == 0 ||
          book_.rail_route(identity_.self, path.member, path.purpose.rail));
}

// It is safe to drop the connection here, since the member has put no payload on it yet.
void ConnectionManager::adopt_path(Established connection) {
  const auto [member, purpose] = connection.target;
  if (purpose.flow == 0) lanes_.insert(connection.target);
  const auto source = source_for(connection.target);
  const auto route = book_.rail_route(identity_.self, member, purpose.rail);
  if (!source || connection.is_local || (purpose.rail != 0 && !route)) {
    if (connection.dialled_here) report_failed_path(connection.target);
    return;
  }

  if (route) source->set_interface(purpose.rail, route->interface);
  if (route && route->needs_binding)
    os::bind_to_interface(connection.stream.fd(), route->interface);
  const RailRoute primary = route.value_or(connection.route);
  paths_.at(connection.target.lane())->rails.try_emplace(purpose.rail, primary.ends());
  log(CONVOKE_LOG_DEBUG, "rank {} has a {} to rank {}: {} to {}", identity_.self,
      purpose.flow == 0 ? "rail" : "further flow", member, source->interface(purpose.rail),
      primary.target.address.to_string());
  // The member may have found the path working before this rank's own probe has.
  outages_.note_working(member, primary);
  source->add({purpose.rail, purpose.flow != 0, connection.dialled_here,
               failover_.keep(connection, primary), std::move(connection.stream.tls)});
}

// Only a failed flow is reported. If a rail fails, the member may still dial it from its end.
void ConnectionManager::report_failed_path(const Target& path) {
  const auto source = source_for(path);
  if (source && path.purpose.flow != 0) {
    source->add({.rail = path.purpose.rail, .is_further_flow = true, .dialled_here = true});
  }
}

}  // namespace convoke::network
