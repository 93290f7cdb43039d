// A rank's running totals over the last minute, from which it makes a Sample. It does no I/O and
// reads no clock.
#pragma once

#include <deque>

#include "status/call_clock.hpp"
#include "status/sample.hpp"

namespace convoke::status {

inline constexpr std::chrono::seconds kStatusWindow{10};
inline constexpr std::chrono::seconds kWarningWindow{60};

// All that a rank's counters say at one moment.
struct Observation {
  Time time;
  std::map<GroupId, Progress> groups;
  CallClock::Reading collectives;
  CallClock::Reading messages;
  network::PathReadings paths;
};

class History {
 public:
  explicit History(Time start) : marks_{{.time = start}}, last_{.time = start} {}

  // Call it about once a second, and before each `sample`.
  void add(Observation observation);

  // Covers at least the last `window`, or all the time since the start if that is less.
  Sample sample(Duration window) const;

 private:
  struct PathTotals {
    network::PathCounters counters;
    Duration set_aside{};
    uint64_t forgone_bytes = 0;
  };

  // Unlike an observation's counters, these outlive the groups that they came from.
  struct Totals {
    Time time;
    uint64_t calls = 0;
    Duration in_calls{};
    Duration waiting{};
    std::map<MemberId, Duration> waited_for;
    BytesByTransport bytes_sent = {};
    std::map<network::RailEnds, PathTotals> paths;
  };

  void add_calls(const Observation& now);
  void add_paths(const Observation& now);
  void mark();
  std::vector<PathSample> paths_since(const Totals& start) const;
  void describe_call(Sample& sample) const;

  Totals totals_;
  std::deque<Totals> marks_;  // earlier totals, oldest first
  Observation last_;
  std::optional<GroupId> last_used_;  // the group that made the last collective
  Time last_collective_;              // when that was first observed
};

}  // namespace convoke::status
