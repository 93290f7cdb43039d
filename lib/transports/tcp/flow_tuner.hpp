// Decides how many connections (flows) a rail needs. It does no I/O and reads no clock.
//
// One is too few in two cases. On a long path, a socket's buffer holds less than a round trip's
// worth of data, which can be computed. And a network may cap each flow's rate, which only a trial
// shows: while the rail is saturated, the tuner doubles the flows, and keeps them if they help.
//
// On a shared link, more flows also win a larger share at the expense of other traffic. So the
// tuner watches the whole interface, and counts a gain only if the interface's total grows.
//
// In most collectives, one direction can go no faster than the other. So both use the same number
// of flows, and an end postpones its own trials when it sees its peer make one.
#pragma once

#include <algorithm>
#include <optional>

#include "transports/tcp/rail_report.hpp"

namespace convoke::tcp {

class FlowTuner {
 public:
  // Exactly one of a rail's two ends leads. Its trial goes on if both ends start one.
  explicit FlowTuner(bool leads = false);

  // How many connections this end wants both ends to send on, and how many it wants open.
  size_t chosen() const { return trying_; }
  size_t open() const { return std::max(kept_, trying_); }

  // What the peer's tuner has chosen. The larger choice holds.
  void follow_peer(size_t flows);
  size_t in_use() const { return std::max(trying_, peer_); }

  // True if a period of measurement has ended. `review` must then follow.
  bool learn(const RailReport& report, Time now);
  void review(const RailReport& report, uint64_t interface_bytes);

 private:
  // In bytes a second.
  struct Rates {
    double own = 0;
    double interface = 0;
    double peak = 0;  // the best `own` of the last three periods
  };

  struct Period {
    uint64_t interface_bytes_before = 0;
    uint64_t transmitted = 0;
    uint64_t delivered = 0;  // only while the rail was saturated
    Duration busy{};         // likewise
  };

  bool is_on_trial() const { return trying_ != kept_; }
  void begin_trial(const Rates& rates, Duration round_trip);
  void judge_trial(const Rates& rates, Duration round_trip);
  void use(size_t flows, Duration round_trip);
  void give_up(int backoff);

  bool leads_;
  size_t peer_ = 1;
  size_t least_ = 0;  // the fewest flows that the round trip needs; 0 until measured
  size_t kept_ = 1;
  size_t trying_ = 1;

  std::optional<Period> period_;
  Rates last_rates_;
  double rate_before_last_ = 0;
  Rates kept_rates_;  // before the trial
  Time last_saturated_;
  int pauses_ = 0;  // how many trials ended because the traffic paused
  int periods_to_skip_ = 0;
  int periods_without_flows_ = 0;
  int failures_ = 0;                  // trials in a row that changed nothing
  std::optional<double> first_gain_;  // in the first of the two trials of a second flow
};

}  // namespace convoke::tcp
