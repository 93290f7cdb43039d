// Adds up the time that a rank spends in calls, and the part of it in which they wait. A lane tells
// it only of a large call, or of one that has outlasted its spin, so a small call reads no clock.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "base/time.hpp"
#include "network/member.hpp"

namespace convoke::status {

// Any thread may use it.
class CallClock {
 public:
  enum class State : uint8_t { outside, working, waiting };

  struct Reading {
    Duration in_calls{};
    Duration waiting{};
    bool is_waiting = false;
  };

  // One lane of that kind has changed its state. Time in which several overlap counts once.
  void change(LaneId kind, State from, State to, Time now);

  Reading read(LaneId kind, Time now) const;

 private:
  struct Stopwatch {
    void change(bool ran, bool runs, Time now);
    Duration read(Time now) const {
      return lanes > 0 && now > since ? total + (now - since) : total;
    }

    int lanes = 0;
    Time since;
    Duration total{};
  };

  mutable std::mutex mutex_;
  std::array<Stopwatch, 2> in_calls_;  // by kind of lane
  std::array<Stopwatch, 2> waiting_;
};

}  // namespace convoke::status
