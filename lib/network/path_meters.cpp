#include "network/path_meters.hpp"

namespace convoke::network {
namespace {

constexpr uint64_t kSmallestBacklog = uint64_t{8} * 1024;
constexpr Duration kAcknowledgementDelay = std::chrono::milliseconds(50);

// A connection that replaces another counts from zero.
uint32_t increase(uint32_t before, uint32_t now) { return now >= before ? now - before : now; }

}  // namespace

PathCounters& PathCounters::operator+=(const PathCounters& other) {
  bytes += other.bytes;
  segments += other.segments;
  retransmissions += other.retransmissions;
  needless += other.needless;
  backlogged += other.backlogged;
  unread += other.unread;
  return *this;
}

PathCounters PathCounters::operator-(const PathCounters& earlier) const {
  return {bytes - earlier.bytes,
          segments - earlier.segments,
          retransmissions - earlier.retransmissions,
          needless - earlier.needless,
          backlogged - earlier.backlogged,
          unread - earlier.unread};
}

void PathMeters::add(MemberId peer, const RailRoute& route, const os::TcpFlow& before,
                     const os::TcpFlow& flow) {
  PathReading& path = readings_[route.ends()];
  path.peer = peer;
  path.interface = route.interface;
  path.counters += {flow.delivered - std::min(before.delivered, flow.delivered),
                    increase(before.segments, flow.segments),
                    increase(before.retransmissions, flow.retransmissions),
                    increase(before.needless_retransmissions, flow.needless_retransmissions)};
  path.shortest_round_trip = std::min(path.shortest_round_trip, flow.round_trip);
  if (flow.delivered != before.delivered) path.round_trip = flow.usual_round_trip;
}

// An interval counts once, however many of the path's sockets are in that state.
void PathMeters::sample(const RailRoute& route, const os::TcpFlow& flow, const os::TcpInput& input,
                        Time now) {
  const int64_t tick = now.time_since_epoch() / kSampleInterval;
  const auto count = [&](Duration& time) {
    if (std::exchange(last_ticks_[&time], tick) != tick) time += kSampleInterval;
  };
  PathCounters& counters = readings_[route.ends()].counters;
  const uint64_t backlog = flow.is_window_shut ? flow.backlog - flow.unsent : flow.backlog;
  if (backlog >= kSmallestBacklog) count(counters.backlogged);
  if (input.unread >= kSmallestBacklog && input.since_arrival <= kAcknowledgementDelay)
    count(counters.unread);
}

}  // namespace convoke::network
