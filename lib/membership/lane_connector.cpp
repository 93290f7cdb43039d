#include "membership/lane_connector.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "membership/liveness.hpp"

namespace convoke::membership {
namespace {

constexpr Duration kDialAloneTime = 50ms;
constexpr Duration kFirstRequestInterval = 200ms;
constexpr uint32_t kMostDoublings = 4;

// A rank may finish its side of a handshake, send its data and exit before this one has finished
// the other side. So a departure waits for connections that are on their way.
constexpr Duration kHandshakeTime = 50ms;
constexpr Duration kOwnDialTime = 300ms;

}  // namespace

void LaneConnector::connect(LaneId lane, int rank) {
  const Key key{rank, lane};
  if (connected_.contains(key) || attempts_.contains(key)) return;
  if (departed_.contains(rank)) {
    return diagnosis_.report({FailureReport::Kind::closed, waiting_call(lane), {rank}});
  }
  attempts_[key].next_request = group_.context.now() + kDialAloneTime;
  group_.context.network.dial(group_.roster.member(rank), {false, group_.id, lane});
  timer_.fire_within(kDialAloneTime);
}

void LaneConnector::on_connected(LaneId lane, int rank, Connection connection) {
  if (departed_.contains(rank) || !connected_.insert({rank, lane}).second) return;
  attempts_.erase({rank, lane});
  group_.context.defer([observer = group_.observer, lane, rank,
                        held = std::make_shared<Connection>(std::move(connection))] {
    observer->on_connection(lane, rank, std::move(*held));
  });
}

void LaneConnector::on_dial_failed(LaneId lane, int rank, const DialFailure& failure) {
  const auto found = attempts_.find({rank, lane});
  if (failure.is_own_fault) return fail_for_shortage(group_.self, lane, failure.attempts);
  if (found == attempts_.end()) return;
  Attempt& attempt = found->second;
  attempt.our_failure = failure;
  if (attempt.requests == 0) attempt.next_request = group_.context.now();
  timer_.fire_within({});
  fail_if_both_failed(found->first, attempt);
}

void LaneConnector::on_dial_back_failed(int rank, const DialFailed& failure) {
  const auto found = attempts_.find({rank, failure.lane});
  if (found == attempts_.end()) return;
  if (failure.is_own_fault) return fail_for_shortage(rank, failure.lane, failure.attempts);
  found->second.their_failure = failure.attempts;
  fail_if_both_failed(found->first, found->second);
}

void LaneConnector::on_unreachable(int rank, const std::string& reason) {
  const std::string message = text("{} cannot be reached from {}: {}", group_.roster.name(rank),
                                   group_.roster.name(group_.self), reason);
  group_.fail({{CONVOKE_ERROR_PEER_LOST, message, {rank}}});
}

void LaneConnector::on_presence(int rank, Time since) {
  if (group_.presence(rank) == Presence::present) {
    departing_.erase(rank);
  } else if (!departed_.contains(rank)) {
    since = departing_.try_emplace(rank, since).first->second;
    timer_.fire_by(departure_due(rank, since));
  }
}

void LaneConnector::on_timer() {
  const Time now = group_.context.now();
  for (const auto& [rank, since] : std::map(departing_)) {
    const Time due = departure_due(rank, since);
    if (due <= now) {
      tell_departure(rank);
    } else {
      timer_.fire_by(due);
    }
  }
  for (auto& [key, attempt] : attempts_) {
    if (attempt.next_request <= now) request_dial_back(key, attempt);
    timer_.fire_by(attempt.next_request);
  }
}

// A member on the route may be stopped, so each repeat takes a different route.
void LaneConnector::request_dial_back(Key key, Attempt& attempt) {
  const auto [rank, lane] = key;
  group_.router.send({group_.roster.member(rank)}, group_.id, DialRequest{lane, attempt.requests},
                     attempt.requests);
  const int factor = 1 << std::min(attempt.requests++, kMostDoublings);
  attempt.next_request = group_.context.now() + factor * kFirstRequestInterval;
}

void LaneConnector::fail_if_both_failed(Key key, const Attempt& attempt) {
  const auto [rank, lane] = key;
  if (!attempt.our_failure || !attempt.their_failure || group_.is_gone(rank)) return;
  const std::string message =
      text("{} and {} cannot connect in either direction. Dialling rank {}: {}. Dialling back: {}",
           group_.roster.name(rank), group_.roster.name(group_.self), rank,
           attempt.our_failure->attempts, *attempt.their_failure);
  attempts_.erase(key);
  group_.fail({{CONVOKE_ERROR_PEER_LOST, message, {rank}}, waiting_call(lane).sequence});
}

// The rank has no descriptor for a connection that a call needs.
void LaneConnector::fail_for_shortage(int rank, LaneId lane, const std::string& cause) {
  const std::string message = text("{} cannot go on: {}", group_.roster.name(rank), cause);
  group_.fail({{CONVOKE_ERROR_SYSTEM, message, {rank}}, waiting_call(lane).sequence});
}

Time LaneConnector::departure_due(int rank, Time since) const {
  if (!group_.is_gone(rank)) return since + kTimeToRefute;
  for (const LaneId lane : {LaneId::collectives, LaneId::messages}) {
    const auto found = attempts_.find({rank, lane});
    if (found != attempts_.end() && !found->second.our_failure) return since + kOwnDialTime;
  }
  return since + kHandshakeTime;
}

void LaneConnector::tell_departure(int rank) {
  departing_.erase(rank);
  departed_.insert(rank);
  const bool orderly = group_.presence(rank) == Presence::left;
  group_.context.defer([to = group_.observer, rank, orderly] { to->on_departure(rank, orderly); });
  for (const LaneId lane : {LaneId::collectives, LaneId::messages}) {
    if (attempts_.erase({rank, lane}) != 0) connect(lane, rank);
  }
}

// The collective that needs the lane. Sends and receives are not recorded.
Call LaneConnector::waiting_call(LaneId lane) const {
  if (lane == LaneId::collectives) {
    const Activity activity = group_.observer->activity();
    for (const Call& call : activity.recent_calls) {
      if (call.sequence > activity.finished) return call;
    }
  }
  return {};
}

}  // namespace convoke::membership
