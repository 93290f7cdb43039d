#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace convoke::tcp {

// A smaller write takes one round trip whatever the rail's rate, so it cannot measure that rate.
inline constexpr size_t kSmallestBulk = 4096;

// What a rail's connections have done since the last report, and how they stand now.
struct RailReport {
  uint64_t transmitted = 0;  // bytes of any kind that have left this host
  uint64_t delivered = 0;    // bytes of bulk payload that the peer's kernel has acknowledged
  Duration busy{};           // time in which some of that was on its way
  Duration network_busy{};   // the part of it in which the receiver had room for more
  bool saturated = false;    // payload was already waiting to leave at the last report

  std::optional<Duration> padding_time;  // if some connection's padding has just been delivered
  bool is_padding = false;               // some connection's padding is still on its way

  size_t flows = 0;                // the connections that are not closing
  size_t ready_flows = 0;          // those of them that can take payload
  bool is_responsive = false;      // on at least one of those, no acknowledgement is overdue
  uint64_t backlog = 0;            // payload that is not acknowledged yet
  Duration round_trip = kForever;  // the shortest seen
};

}  // namespace convoke::tcp
