// Control links, and their failover. The protocol above repeats what matters on a new link, so a
// link that stalls or is reset is simply replaced.
#include "network/connection_manager.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckInterval = 50ms;

// The time allowed for one dial. Starting afresh avoids TCP's growing backoff, but dials get longer
// for a host that stays away.
constexpr Duration kShortestAttempt = 1s;
constexpr Duration kLongestAttempt = 30s;

}  // namespace

void ConnectionManager::adopt_link(Established connection) {
  const MemberId member = connection.target.member;
  std::optional<RailRoute> route;
  if (!identity_.is_meeting && !connection.is_local && !book_.shares_host(member)) {
    route = connection.route;
  }
  if (const auto old = links_.find(member); old != links_.end()) {
    const std::optional<RailRoute> old_route = old->second.route;
    const bool was_reset = old->second.link.was_reset();
    const bool was_silent = !was_reset && !old->second.link.host_responds();
    old->second.link.reset();
    close_link(member);
    if (route && old_route && route->ends() == old_route->ends()) {
      if (was_reset && !outages_.is_lost(*route)) outages_.note_reset(member, *route);
    } else if (old_route && was_silent) {
      outages_.note_lost(member, *old_route, "it does not answer");
    }
  }

  dials_.erase({member});
  link_failures_.erase(member);
  closed_by_peer_.erase(member);
  last_link_ids_[member] = connection.id;
  const Link::Callbacks callbacks = {
      std::bind_front(&ControlNetwork::Observer::on_frame, observer_, member),
      [this, member] { on_link_ended(member); }};
  links_.try_emplace(member, loop_, std::move(connection), largest_frame_, callbacks)
      .first->second.route = route;
  if (route) outages_.note_working(member, *route);
  observer_->on_connected(member, Purpose(), {});
}

void ConnectionManager::send(MemberId member, std::string frame) {
  const auto found = links_.find(member);
  if (found == links_.end()) return;
  check_link(member, found->second);
  found->second.link.send(frame);
}

bool ConnectionManager::host_responds(MemberId member) const {
  const auto found = links_.find(member);
  return found != links_.end() && found->second.link.host_responds();
}

// It runs on each send. Heartbeats make that regular, so a working link needs no timer.
void ConnectionManager::check_link(MemberId member, ControlLink& entry) {
  if (!entry.route || entry.is_being_replaced || Clock::now() < entry.next_check) return;
  entry.next_check = from_now(kCheckInterval);
  if (!entry.link.host_responds()) start_replacing(member, entry);
}

void ConnectionManager::on_link_ended(MemberId member) {
  ControlLink& entry = links_.at(member);
  if (!entry.route || !entry.link.was_reset()) {
    closed_by_peer_.insert(member);
    return close_link(member);
  }
  entry.is_being_replaced &= dials_.contains({member});
  start_replacing(member, entry);
}

void ConnectionManager::close_link(MemberId member) {
  links_.erase(member);  // this also cancels the task that runs the dial below
  dials_.erase({member});
  observer_->on_link_closed(member);
}

void ConnectionManager::start_replacing(MemberId member, ControlLink& entry) {
  if (std::exchange(entry.is_being_replaced, true)) return;
  entry.replacer = loop_.spawn(replace_link(member));
}

Async<> ConnectionManager::replace_link(MemberId member) {
  ControlLink& entry = links_.at(member);
  const auto has_failed = [&] {
    return entry.link.was_reset() || entry.link.is_stalled() || outages_.is_lost(*entry.route);
  };
  const Time began = Clock::now();
  Duration least_time = kShortestAttempt;
  for (Backoff backoff; !entry.link.host_responds() || outages_.is_lost(*entry.route);) {
    if (!has_failed()) {
      co_await loop_.sleep_until(from_now(kCheckInterval));
      continue;
    }
    DialOptions options = {
        .timeout = std::min(std::max((Clock::now() - began) / 8, least_time), kLongestAttempt),
        .replaces = last_link_id(member)};
    if (outages_.is_lost(*entry.route)) options.last_resort = entry.route->target.address;
    const Target target = {member};
    Dial& dial = dials_.try_emplace(target, context(), target, options).first->second.dial;
    std::optional<Established> connection = co_await dial.run();
    if (connection) co_return adopt_link(std::move(*connection));

    const DialFailure failure = dial.failure();
    dials_.erase(target);
    if (failure.member_gone) co_return close_link(member);
    if (failure.was_slow) least_time = std::min(2 * least_time, kLongestAttempt);
    if (failure.is_unreachable && !entry.link.was_reset() && !entry.link.host_responds()) {
      outages_.note_lost(member, *entry.route, "it does not answer");
    }
    co_await loop_.sleep_until(from_now(backoff.next()));
  }
  entry.is_being_replaced = false;
}

ConnectionId ConnectionManager::last_link_id(MemberId member) const {
  const auto id = last_link_ids_.find(member);
  return id != last_link_ids_.end() ? id->second : 0;
}

}  // namespace convoke::network
