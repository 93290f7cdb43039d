#include "membership/timers.hpp"

#include <algorithm>

namespace convoke::membership {

// After oversleeping, the clock stops just short of the next alarm, so that the frames which have
// piled up are read first. It does so once for each alarm, or a busy machine would never ring it.
void Timers::advance(Time real_now) {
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

bool Timers::ring_next_alarm() {
  if (queue_.empty() || queue_.begin()->first > now_) return false;
  Alarm& alarm = *queue_.begin()->second;
  alarm.cancel();
  alarm.action_();
  return true;
}

Time Timers::next_due() const {
  return queue_.empty() ? kNever : queue_.begin()->first + overslept_;
}

void Alarm::ring_by(Time due) {
  due = std::max(due, timers_.now());
  if (entry_ && (*entry_)->first <= due) return;
  cancel();
  entry_ = timers_.queue_.emplace(due, this);
}

void Alarm::cancel() {
  if (entry_) timers_.queue_.erase(*entry_);
  entry_.reset();
}

}  // namespace convoke::membership
