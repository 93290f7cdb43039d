// What one rank says of itself: what it is doing now, and what it has done in a recent span of
// time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "network/path_meters.hpp"
#include "status/progress.hpp"

namespace convoke::status {

// In place of a peer: several peers, or one that is not in the job.
inline constexpr MemberId kOtherPeers = -1;

// One path, or the sum of an interface's paths that `Sample::shorten` has not kept.
struct PathSample {
  void fields(auto& io) {
    io(interface, own_address, peer_address, peer, count, counters, set_aside, forgone_bytes,
       round_trip, is_far, is_lost, is_down);
  }
  void add_figures_of(const PathSample& other);

  std::string interface;
  network::IpAddress own_address;
  network::IpAddress peer_address;
  MemberId peer = kOtherPeers;
  uint32_t count = 1;
  network::PathCounters counters;
  Duration set_aside{};        // time in which it was too slow to be used
  uint64_t forgone_bytes = 0;  // what it could have carried in that time
  Duration round_trip{};
  bool is_far = false;  // it leads to another site
  bool is_lost = false;
  bool is_down = false;  // it is lost, and this end's interface has no link
};

// A neighbour in the control graph from which heartbeats are missing.
struct QuietPeer {
  void fields(auto& io) { io(member, host_responds); }

  MemberId member = 0;
  bool host_responds = false;
};

struct Sample {
  void fields(auto& io) {
    io(span, calls, in_calls, waiting, waited_for, bytes_sent, paths, call, is_in_call, stalled_for,
       waiting_for, failure, quiet_peers);
  }

  // Adds what the same process has done in another job. `own_number` maps that job's members to
  // this one's.
  void merge(const Sample& other, const std::function<MemberId(MemberId)>& own_number);

  // Keeps the few peers that it has waited for most, and the paths that look worst. It sums the
  // other paths of each interface.
  void shorten(size_t most_paths);

  // Of the span.
  double share(Duration time) const {
    return span > Duration::zero() ? std::clamp(1.0 * time.count() / span.count(), 0.0, 1.0) : 0;
  }
  double per_second(uint64_t count) const {
    return span > Duration::zero() ? count / seconds_in(span) : 0;
  }
  double waiting_share() const { return share(waiting); }
  double computing_share() const { return 1 - share(in_calls); }

  Duration span{};
  uint64_t calls = 0;
  Duration in_calls{};
  Duration waiting{};
  std::map<MemberId, Duration> waited_for;
  BytesByTransport bytes_sent = {};
  std::vector<PathSample> paths;

  std::string call;  // the one under way, or else its last collective
  bool is_in_call = false;
  Duration stalled_for{};
  std::vector<MemberId> waiting_for;
  std::string failure;  // of a communicator that has not been replaced
  std::vector<QuietPeer> quiet_peers;
};

}  // namespace convoke::status
