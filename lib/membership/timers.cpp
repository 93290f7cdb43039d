#include "membership/timers.hpp"

#include <algorithm>

namespace convoke::membership {

// If the process has overslept, the clock stops just short of the next timer, so that the frames
// which have piled up are read before it fires. Each timer is postponed only once, or on a busy
// machine it would never fire.
void TimerQueue::advance(Time real_now) {
  constexpr Duration kUsualLateness = 20ms;
  Time next = real_now - overslept_;
  if (!queue_.empty() && next - queue_.begin()->first > kUsualLateness) {
    const Time due = queue_.begin()->first;
    next = std::max(now_, due == postponed_ ? due : due - kUsualLateness);
    postponed_ = due;
    overslept_ = real_now - next;
  }
  now_ = next;
}

bool TimerQueue::fire_next() {
  if (queue_.empty() || queue_.begin()->first > now_) return false;
  Timer& timer = *queue_.begin()->second;
  timer.cancel();
  timer.action_();
  return true;
}

Time TimerQueue::next_due() const {
  return queue_.empty() ? kNever : queue_.begin()->first + overslept_;
}

void Timer::fire_by(Time due) {
  due = std::max(due, timers_.now());
  if (entry_ && (*entry_)->first <= due) return;
  cancel();
  entry_ = timers_.queue_.emplace(due, this);
}

void Timer::cancel() {
  if (entry_) timers_.queue_.erase(*entry_);
  entry_.reset();
}

}  // namespace convoke::membership
