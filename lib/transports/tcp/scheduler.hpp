// Chooses the rail for each batch: the one on which it would arrive first, given the rail's round
// trip, its measured rate and what it holds already. This is the "earliest completion first" rule
// of multipath TCP's schedulers. It does no I/O and reads no clock.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "transports/tcp/frame.hpp"
#include "transports/tcp/rail_report.hpp"

namespace convoke::tcp {

using RailSet = std::bitset<kMostRails>;

class Scheduler {
 public:
  struct Choice {
    size_t rail = 0;
    size_t bytes = 0;  // the most that the batch should have
  };

  // `flows` is how many of the rail's connections share its payload.
  void learn(size_t rail, const RailReport& report, size_t flows, Time now);

  // Nothing, if it is better to wait for one of the `full` rails. Rail 0 is the last resort.
  std::optional<Choice> choose(size_t waiting_bytes, RailSet full, Time now) const;

  void note_given(size_t rail, size_t bytes, Time now);

  // How many unsent bytes each of the rail's connections should hold. Bytes that a socket has taken
  // cannot move to another connection that turns out to be quicker, so it should hold few.
  size_t unsent_limit(size_t rail) const;

  // Whether the rail should be measured, by opening a new connection and timing its padding.
  // Payload cannot measure a rail that has been set aside as too slow, or a job of only small
  // messages.
  bool needs_trial(size_t rail, Time now) const;

  // In bytes a second; 0 until it has been measured.
  double measured_rate(size_t rail) const {
    return rails_[rail].is_measured() ? rate_of(rails_[rail]) : 0;
  }
  bool is_set_aside(size_t rail) const { return is_set_aside(rails_[rail]); }

 private:
  // Times are in seconds, and rates in bytes a second.
  struct Work {
    double bytes = 0;
    double seconds = 0;
  };

  struct Rail {
    bool is_measured() const { return record.seconds > 0; }

    bool works = false;
    bool is_padding = false;
    bool saturated = false;
    size_t flows = 1;
    double round_trip = 0;
    Work recent;
    Work record;   // a moving average of the samples
    Time free_at;  // when it will have sent what it holds
    Time next_trial = kNever;
    double backoff = 0;  // the backoff before its last trial
  };

  void learn_from_padding(Rail& rail, Duration time) const;
  double best_rate() const;
  double rate_of(const Rail& rail) const;
  bool is_set_aside(const Rail& rail) const;
  double arrival(const Rail& rail, size_t bytes, Time now) const;
  size_t batch_bytes(const Rail& rail) const;

  std::vector<Rail> rails_;
};

}  // namespace convoke::tcp
