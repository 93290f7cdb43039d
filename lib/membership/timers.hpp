// Timers on a clock that stands still while this process is suspended or starved, so that it never
// blames others for time in which it was not listening.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>

#include "base/time.hpp"

namespace convoke::membership {

using namespace std::chrono_literals;

class Alarm;

class Timers {
 public:
  explicit Timers(Time real_now) : now_(real_now) {}

  Time now() const { return now_; }

  // Every event starts with this.
  void advance(Time real_now);

  // False if none is due.
  bool ring_next_alarm();

  // In real time.
  Time next_due() const;

 private:
  friend class Alarm;
  using Queue = std::multimap<Time, Alarm*>;

  Queue queue_;
  Time now_;
  Duration overslept_{};
  Time postponed_;  // the due time that has had its one postponement
};

// Runs an action once each time it is set.
class Alarm {
 public:
  Alarm(Timers& timers, std::function<void()> action)
      : timers_(timers), action_(std::move(action)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { cancel(); }

  // These keep an earlier setting.
  void ring_by(Time due);
  void ring_within(Duration delay) { ring_by(timers_.now() + delay); }

  void cancel();

 private:
  friend class Timers;

  Timers& timers_;
  std::function<void()> action_;
  std::optional<Timers::Queue::iterator> entry_;
};

}  // namespace convoke::membership
