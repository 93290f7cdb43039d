// Timers on a clock that stands still while this process is suspended or starved, so that it
// never blames others for time in which it was not listening.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>

#include "base/time.hpp"

namespace convoke::membership {

using namespace std::chrono_literals;

class Timer;

class TimerQueue {
 public:
  explicit TimerQueue(Time real_now) : now_(real_now) {}

  Time now() const { return now_; }

  // Every event starts with this.
  void advance(Time real_now);

  // Runs the action of the earliest timer that is due. False if none is.
  bool fire_next();

  // In real time.
  Time next_due() const;

 private:
  friend class Timer;
  using Queue = std::multimap<Time, Timer*>;

  Queue queue_;
  Time now_;
  Duration overslept_{};
  Time postponed_;  // the last due time that `advance` has postponed
};

// Runs an action once each time it is set.
class Timer {
 public:
  Timer(TimerQueue& timers, std::function<void()> action)
      : timers_(timers), action_(std::move(action)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // If the timer is set to an earlier time already, these leave it so.
  void fire_by(Time due);
  void fire_within(Duration delay) { fire_by(timers_.now() + delay); }

  void cancel();

 private:
  friend class TimerQueue;

  TimerQueue& timers_;
  std::function<void()> action_;
  std::optional<TimerQueue::Queue::iterator> entry_;
};

}  // namespace convoke::membership
