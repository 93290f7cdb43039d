#include "membership/graph.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/hash.hpp"
#include "network/neighbours.hpp"

namespace convoke::membership {
namespace {

// Repair waits a little, since at the end of a job the other members are about to go too.
constexpr Duration kRepairDelay = 50ms;
constexpr Duration kDialWait = 100ms;

// A dying process may still accept a connection, so the first redials follow closely.
constexpr Duration kBackoffAfterClose = 5ms;
constexpr Duration kFirstBackoff = 250ms;
constexpr Duration kLongestBackoff = 30s;

}  // namespace

Graph::Graph(Context& context) : context_(context) {
  for (int offset = 1; network::is_link_distance(offset, context.size());
       offset = network::next_distance(offset, context.size())) {
    missing_.push_back(at_offset(offset));
    if (2 * offset < context.size()) missing_.push_back(at_offset(-offset));
  }
  std::sort(missing_.begin(), missing_.end());
  // The lower member of a pair dials first. The higher one dials only if that has not worked in
  // time.
  const Duration head_start = network::head_start(context.size());
  for (const MemberId member : missing_) {
    links_[member].redial_at = context.now() + (member < context.self ? head_start : Duration{});
    redial_if_due(member);
  }
  link_to_next_on_host();
}

void Graph::on_connected(MemberId member) {
  Link& link = links_[member];
  if (link.state == State::up || link.state == State::retired) return;
  link = {.state = State::up, .is_open = true, .was_up = true, .heard = context_.now()};
  neighbours_.push_back(member);
  std::erase(missing_, member);
}

void Graph::on_dial_failed(MemberId member) {
  Link& link = links_[member];
  if (link.state != State::dialling) return;
  link.state = State::down;
  link.wait_ends = context_.now();
  link.redial_at = context_.now() + link.backoff;
  link.backoff = std::min(2 * link.backoff, kLongestBackoff);
  repair_timer_.fire_within(kBackoffAfterClose);
}

void Graph::on_closed(MemberId member) {
  links_[member].is_open = false;
  if (!linked(member)) return;
  std::erase(neighbours_, member);
  links_[member].backoff = kBackoffAfterClose;
  dial(member);
  repair_timer_.fire_within(kDialWait);
}

void Graph::retire(MemberId member) {
  links_[member].state = State::retired;
  std::erase(neighbours_, member);
  std::erase(missing_, member);
  repair_timer_.fire_within(kRepairDelay);
}

void Graph::bypass_links_quiet_for(Duration limit) {
  quiet_limit_ = limit;
  if (!std::ranges::all_of(neighbours_, [&](int m) { return usable(m); })) {
    repair_timer_.fire_within({});
  }
}

MemberId Graph::next_hop(MemberId recipient, uint32_t detour, MemberId came_from) const {
  const bool any_direction = detour != 0 && came_from == kNobody;
  if (usable(recipient) && !any_direction) return recipient;

  MemberId best = linked(recipient) ? recipient : kNobody;
  uint64_t least_cost = UINT64_MAX;
  for (const MemberId neighbour : neighbours_) {
    const int remaining = distance(neighbour, recipient);
    const bool closer = remaining < distance(context_.self, recipient);
    if (!usable(neighbour) || neighbour == came_from || !(closer || any_direction)) continue;
    const uint64_t cost = detour == 0 ? remaining : mix(mix(detour, context_.self), neighbour);
    if (cost < least_cost) {
      least_cost = cost;
      best = neighbour;
    }
  }
  return best;
}

MemberId Graph::at_offset(int offset) const {
  return (context_.self + offset + context_.size()) % context_.size();
}

int Graph::distance(MemberId from, MemberId to) const {
  return std::min(std::abs(from - to), context_.size() - std::abs(from - to));
}

void Graph::dial(MemberId member) {
  Link& link = links_[member];
  link.state = State::dialling;
  link.wait_ends = std::min(link.wait_ends, context_.now() + kDialWait);
  if (link.backoff == Duration{}) link.backoff = kFirstBackoff;
  context_.network.dial(member, Purpose{});
}

void Graph::redial_if_due(MemberId member) {
  const Link& link = links_[member];
  if (link.state != State::down) return;
  if (link.redial_at <= context_.now()) return dial(member);
  repair_timer_.fire_by(link.redial_at);
}

void Graph::repair() {
  for (const MemberId member : missing_) redial_if_due(member);
  for (const auto& [member, link] : links_) {
    if (link.was_up) redial_if_due(member);
  }
  if (!missing_.empty()) return;
  link_to_next_on_host();
  close_ring(+1);
  close_ring(-1);
}

// A member that announces the death of another on its host must first have heard all that the other
// sent (see consensus.hpp). So each host's members form a chain, which no network failure can
// break.
void Graph::link_to_next_on_host() {
  for (const MemberId member : context_.on_host) {
    if (member > context_.self && link_to(member).state != State::retired) {
      return redial_if_due(member);
    }
  }
}

// Dials round the ring until a member responds. Each dial that fails allows two more in its place,
// so a wide gap is crossed in a logarithmic number of steps.
void Graph::close_ring(int direction) {
  int dials_left = 1;
  bool passed_quiet_link = false;
  for (int offset = 1; offset < context_.size() && dials_left > 0; ++offset) {
    const MemberId member = at_offset(direction * offset);
    Link& link = links_[member];
    if (usable(member)) return;
    passed_quiet_link |= linked(member);
    if (link.state == State::up || link.state == State::retired) continue;

    link.next_in_line = !passed_quiet_link;
    redial_if_due(member);
    if (link.wait_ends <= context_.now()) {
      ++dials_left;
    } else {
      --dials_left;
      repair_timer_.fire_by(link.wait_ends);
    }
  }
}

}  // namespace convoke::membership
