#include "network/switchboard.hpp"

#include "base/log.hpp"
#include "network/sockets.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {

Switchboard::Switchboard(EventLoop& loop, Identity identity, AddressBook book, Listeners listeners,
                         Duration peer_timeout)
    : loop_(loop),
      identity_(std::move(identity)),
      book_(std::move(book)),
      peer_timeout_(peer_timeout),
      acceptor_(loop, identity_, std::move(listeners), peer_timeout, *this) {
  if (book_.has_own_management()) routes_.emplace(context());
}

void Switchboard::dial(MemberId member, Purpose purpose) {
  const Target target = {member, purpose.control ? Purpose() : purpose};
  if (purpose.control ? links_.contains(member) : lanes_.contains(target)) return;
  Dial::Observer& observer = *this;
  dials_.try_emplace(target, context(), target, last_link_id(member), peer_timeout_, observer);
}

void Switchboard::send(MemberId member, std::string frame) {
  if (const auto link = links_.find(member); link != links_.end()) link->second.send(frame);
}

bool Switchboard::host_responds(MemberId member) const {
  const auto link = links_.find(member);
  return link != links_.end() && link->second.host_responds();
}

void Switchboard::forget(GroupId group) {
  const auto in_group = [group](const Target& target) {
    return !target.purpose.control && target.purpose.group == group;
  };
  std::erase_if(lanes_, in_group);
  std::erase_if(paths_, [&](const auto& entry) { return in_group(entry.first); });
  std::erase_if(dials_, [&](const auto& entry) { return in_group(entry.first); });
}

FailedDial Switchboard::explain_missing_link(MemberId member) const {
  if (const auto last = link_failures_.find(member); last != link_failures_.end()) {
    return last->second;
  }
  const auto dial = dials_.find({member});
  return {{.attempts = dial != dials_.end() ? dial->second.describe_attempts()
                                            : "it has not dialled this rank"}};
}

bool Switchboard::is_beyond_hope(MemberId member) const {
  const auto last = link_failures_.find(member);
  return last != link_failures_.end() &&
         (last->second.other_secret || last->second.failure.member_gone);
}

void Switchboard::flush(Time deadline) {
  std::vector<Link*> links;
  links.reserve(links_.size());
  for (auto& [member, link] : links_) links.push_back(&link);
  Link::flush(std::move(links), deadline);
}

bool Switchboard::admits(const Target& target, ConnectionId replaces) const {
  // When two claims cross, the lower member's wins.
  const auto dial = dials_.find(target);
  if (dial != dials_.end() && dial->second.has_claim_outstanding() &&
      identity_.self < target.member) {
    return false;
  }
  if (target.purpose.is_further_path()) return admits_path(target);
  if (!target.purpose.control) {
    return !lanes_.contains(target) && membership_->has_room_for(target.purpose.group);
  }
  // A claim that names the present link comes from a member who has seen it close.
  return !links_.contains(target.member) || replaces == last_link_id(target.member);
}

void Switchboard::on_accepted(Established connection, std::optional<IpAddress> source) {
  const auto [member, purpose] = connection.target;
  if (purpose.is_further_path()) return adopt(std::move(connection));
  if (source) {
    book_.note_dialled_from(*source);
  } else {
    book_.note_reached(member, LocalRoute());
  }
  if (purpose.control && links_.contains(member)) on_link_closed(member);
  adopt(std::move(connection));
  if (purpose.control && !book_.has_proven_route(member)) probe(member);
}

void Switchboard::on_dialled(Established connection) { adopt(std::move(connection)); }

void Switchboard::adopt(Established connection) {
  const Target target = connection.target;
  dials_.erase(target);
  if (target.purpose.is_further_path()) return adopt_path(std::move(connection));
  Connection lane;
  if (target.purpose.control) {
    link_failures_.erase(target.member);
    last_link_ids_[target.member] = connection.id;
    Link::Observer& observer = *this;
    links_.try_emplace(target.member, std::move(connection), observer);
  } else {
    lanes_.insert(target);
    lane = make_lane(std::move(connection));
  }
  membership_->on_connected(target.member, target.purpose, std::move(lane));
}

Connection Switchboard::make_lane(Established connection) {
  Connection lane = {TransportSet::only(CONVOKE_TRANSPORT_SHM), connection.watch.release()};
  lane.segment = std::move(connection.segment);
  if (connection.local) return lane;

  const Card& own = book_.card(identity_.self);
  const Card& peer = book_.card(connection.target.member);
  lane.transports.bits = own.member.transports.bits & peer.member.transports.bits;
  lane.transports.remove(CONVOKE_TRANSPORT_SHM);

  const RailEnds ends = {own_address(lane.socket.get()), peer_address(lane.socket.get())};
  if (ends.own.is_loopback() || ends.own == ends.peer) {
    os::use_cheapest_congestion_control(lane.socket.get());
    return lane;
  }
  std::optional<Endpoint> dialled;
  if (connection.dialled_here) dialled = {ends.peer, peer_port(lane.socket.get())};
  lane.paths = offer_paths(connection.target, ends, dialled);
  if (book_.must_avoid_management(connection.target.member)) {
    lane.guard_route = make_guard(connection.target, ends);
  }
  return lane;
}

// The lane's thread calls the guard, so it leaves all work on this object to the loop.
RouteGuard Switchboard::make_guard(const Target& lane, const RailEnds& ends) {
  return [this, lane, ends, loop = loop_, crossing = book_.management_crossing(lane.member, ends)](
             int rank, std::weak_ptr<const os::Descriptor> socket) mutable {
    if (!crossing.empty()) fail(CONVOKE_ERROR_PEER_LOST, "{}; {}", crossing, kManagementAdvice);
    loop.post([this, lane, ends, rank, socket = std::move(socket)] {
      if (!routes_) return;
      routes_->add(lane.member, ends, socket,
                   [this, lane, rank](const std::string& later_crossing) {
                     fail_rerouted(lane.purpose.group, rank, later_crossing);
                   });
    });
  };
}

void Switchboard::fail_rerouted(GroupId group, int rank, const std::string& crossing) {
  const Member& self = book_.card(identity_.self).member;
  const std::string message = text("rank {} ({}, pid {}) cannot go on: {}; {}", rank,
                                   self.host_name, self.pid, crossing, kManagementAdvice);
  membership_->announce(group, {{CONVOKE_ERROR_PEER_LOST, message, {rank}}});
}

// Only a route that has led to a member can later show that it is dead. So when a member dials
// first, this rank looks for the way back, and hangs up once the challenge has come.
void Switchboard::probe(MemberId member) {
  std::vector<Route> routes = book_.tcp_routes(member);
  if (routes.empty() || probes_.contains(member)) return;
  Probe& probe = probes_.try_emplace(member, loop_).first->second;
  probe.deadline.in(peer_timeout_, [this, member] { probes_.erase(member); });
  probe.race.emplace(context(), Target{member}, std::move(routes),
                     [this, member](Race::Outcome) { probes_.erase(member); });
}

void Switchboard::on_dial_failed(Target target, FailedDial failed) {
  log(CONVOKE_LOG_DEBUG, "rank {} cannot dial rank {}: {}", identity_.self, target.member,
      failed.failure.attempts);
  dials_.erase(target);
  if (target.purpose.is_further_path()) return report_failed_path(target);
  if (target.purpose.control) link_failures_[target.member] = failed;
  membership_->on_dial_failed(target.member, target.purpose, std::move(failed.failure));
}

void Switchboard::on_frame(MemberId member, std::string_view frame) {
  membership_->on_frame(member, frame);
}

void Switchboard::on_link_closed(MemberId member) {
  links_.erase(member);
  membership_->on_link_closed(member);
}

ConnectionId Switchboard::last_link_id(MemberId member) const {
  const auto id = last_link_ids_.find(member);
  return id != last_link_ids_.end() ? id->second : 0;
}

}  // namespace convoke::network
