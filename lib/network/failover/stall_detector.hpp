// Tells when a connection has stopped carrying packets. TCP itself would go on trying for minutes.
#pragma once

#include <algorithm>
#include <utility>

#include "os/tcp_flow.hpp"

namespace convoke::network {

// Clouds' firewalls forget a flow that is idle for 4 min or more.
inline constexpr Duration kKeepaliveWhileIdle = std::chrono::seconds(60);

// An end notices a dead path only if it sends something, so one that is waiting sends keepalives.
inline constexpr Duration kKeepaliveWhileAwaited = std::chrono::seconds(1);

// How long a packet may go unanswered before its path is in doubt.
inline Duration stall_timeout(const os::TcpFlow& flow) {
  return std::chrono::milliseconds(250) + 2 * flow.usual_round_trip;
}

class StallDetector {
 public:
  // The wait starts at TCP's first retransmission or probe, so one lost packet is never a stall.
  // Nor is a peer that is stopped or not reading, since its kernel still acknowledges.
  bool is_stalled(const os::TcpFlow& flow, Time now) {
    const bool has_moved = std::exchange(delivered_, flow.delivered) != flow.delivered;
    since_ = flow.is_retrying && !has_moved ? std::min(since_, now) : kNever;
    return since_ != kNever && now - since_ >= stall_timeout(flow);
  }

 private:
  uint64_t delivered_ = 0;
  Time since_ = kNever;
};

}  // namespace convoke::network
