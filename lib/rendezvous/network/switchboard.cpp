#include "rendezvous/network/switchboard.hpp"

#include "base/log.hpp"
#include "os/routes.hpp"
#include "os/tcp_flow.hpp"
#include "rendezvous/network/sockets.hpp"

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
  std::erase_if(rails_, [&](const auto& entry) { return in_group(entry.first); });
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
  if (target.purpose.rail != 0) {
    return !lanes_.contains(target) && source_for(target) &&
           book_.rail_route(identity_.self, target.member, target.purpose.rail);
  }
  if (!target.purpose.control) {
    return !lanes_.contains(target) && membership_->has_room_for(target.purpose.group);
  }
  // A claim that names the present link comes from a member who has seen it close.
  return !links_.contains(target.member) || replaces == last_link_id(target.member);
}

void Switchboard::on_accepted(Established connection, std::optional<IpAddress> source) {
  const auto [member, purpose] = connection.target;
  if (purpose.rail != 0) return adopt(std::move(connection));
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
  if (target.purpose.rail != 0) return adopt_rail(std::move(connection));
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
  lane.rails = offer_rails(connection.target, ends);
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

// Both ends ask for rails at the first large message, so it does not matter which of them can dial.
std::shared_ptr<RailSource> Switchboard::offer_rails(const Target& lane, const RailEnds& in_use) {
  const auto rails = std::make_shared<Rails>();
  const std::vector<RailEnds> all = book_.rails(identity_.self, lane.member);
  for (size_t i = 0; i < all.size(); ++i) {
    if (covers(in_use, all[i], book_.card(identity_.self), book_.card(lane.member))) continue;
    rails->numbers.push_back(i + 1);
  }
  if (rails->numbers.empty()) return nullptr;

  const Task dial = [this, lane, weak = std::weak_ptr(rails)] {
    if (const auto wanted = weak.lock()) dial_rails(lane, *wanted);
  };
  auto source = std::make_shared<RailSource>([loop = loop_, dial]() mutable { loop.post(dial); },
                                             peer_timeout_);
  rails->source = source;
  rails_[lane] = rails;
  return source;
}

void Switchboard::dial_rails(Target lane, const Rails& rails) {
  for (const uint8_t number : rails.numbers) {
    lane.purpose.rail = number;
    if (book_.rail_route(identity_.self, lane.member, number)) dial(lane.member, lane.purpose);
  }
}

std::shared_ptr<RailSource> Switchboard::source_for(Target rail) const {
  rail.purpose.rail = 0;
  const auto rails = rails_.find(rail);
  return rails != rails_.end() ? rails->second->source.lock() : nullptr;
}

// One that is dropped here closes before the member has put any payload on it.
void Switchboard::adopt_rail(Established connection) {
  const auto [member, purpose] = connection.target;
  lanes_.insert(connection.target);
  const auto source = source_for(connection.target);
  const auto route = book_.rail_route(identity_.self, member, purpose.rail);
  if (!source || !route || connection.local) return;
  auto socket = std::make_shared<const os::Descriptor>(connection.watch.release());
  std::string name = text("{} to {}", route->interface, route->target.address.to_string());
  if (route->needs_binding) {
    os::bind_to_interface(socket->get(), route->interface);
  } else if (routes_) {
    routes_->add(member, {route->source, route->target.address}, socket,
                 [self = identity_.self, name](const std::string& crossing) {
                   log(CONVOKE_LOG_WARNING, "rank {} closes a rail ({}): {}", self, name, crossing);
                 });
  }
  log(CONVOKE_LOG_DEBUG, "rank {} has a rail to rank {}: {}", identity_.self, member, name);
  source->add({purpose.rail, std::move(name), std::move(socket)});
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
  if (target.purpose.rail != 0) return;  // the lane does without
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
