// Adds up what a rank's lanes send on each path, which is a pair of addresses on two hosts.
#pragma once

#include <map>

#include "network/address_book.hpp"
#include "os/tcp_flow.hpp"
#include "os/tcp_input.hpp"

namespace convoke::network {

struct PathCounters {
  void fields(auto& io) { io(bytes, segments, retransmissions, needless, backlogged, unread); }
  PathCounters& operator+=(const PathCounters& other);
  PathCounters operator-(const PathCounters& earlier) const;

  uint64_t bytes = 0;  // that the peer's kernel has acknowledged
  uint64_t segments = 0;
  uint64_t retransmissions = 0;
  uint64_t needless = 0;  // retransmissions that proved to be spurious
  Duration backlogged{};  // time in which bulk data waited to be acknowledged

  // Time in which bulk data from the peer had just come, and lay unread. Linux then delays its
  // acknowledgement, so that much of the peer's `backlogged` time is not the network's fault.
  Duration unread{};
};

struct PathReading {
  MemberId peer = 0;  // any of those that it leads to
  std::string interface;
  PathCounters counters;
  Duration round_trip{};  // the latest, including queueing
  Duration shortest_round_trip = kForever;
  double bytes_per_second = 0;  // as the lanes' schedulers measured it, or 0
  bool is_set_aside = false;    // the schedulers avoid it, as far slower than another rail
  bool is_lost = false;
};

using PathReadings = std::map<RailEnds, PathReading>;

class PathMeters {
 public:
  // A socket that is in use is checked whenever the clock reaches a multiple of this.
  static constexpr Duration kSampleInterval = std::chrono::milliseconds(100);

  // Adds what one socket has done between two checks.
  void add(MemberId peer, const RailRoute& route, const os::TcpFlow& before,
           const os::TcpFlow& flow);

  // Samples one socket's state. The kernel's own count of busy time would not do, since it includes
  // the wait for each delayed acknowledgement.
  void sample(const RailRoute& route, const os::TcpFlow& flow, const os::TcpInput& input, Time now);

  const PathReadings& readings() const { return readings_; }

 private:
  PathReadings readings_;
  std::map<const Duration*, int64_t> last_ticks_;  // the last interval added to each duration
};

}  // namespace convoke::network
