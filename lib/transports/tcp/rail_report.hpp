#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace convoke::tcp {

// The time that a smaller write takes is its round trip, and says nothing of the rail's rate.
inline constexpr size_t kSmallestBulk = 4096;

// What a rail's connections have done since the last report, and how they stand now.
struct RailReport {
  uint64_t transmitted = 0;  // bytes of any kind that have left this host
  uint64_t delivered = 0;    // bytes of bulk payload that the peer's kernel has acknowledged
  Duration busy{};           // time in which some of that was on its way
  Duration network_busy{};   // the part of it in which the receiver had room for more
  bool saturated = false;    // it began with payload that was waiting to leave

  std::optional<Duration> padding_time;  // if some connection's padding has just been delivered
  bool is_padding = false;               // some connection's has not

  size_t flows = 0;                // the connections that are not closing
  size_t ready_flows = 0;          // those of them that can take payload
  bool answers = false;            // on one of those, nothing is overdue
  uint64_t backlog = 0;            // payload that is not acknowledged yet
  Duration round_trip = kForever;  // the shortest seen
};

}  // namespace convoke::tcp
