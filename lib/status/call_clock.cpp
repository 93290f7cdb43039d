#include "status/call_clock.hpp"

#include <algorithm>

namespace convoke::status {

// Threads read the time before they take the lock, so it may come out of order.
void CallClock::Stopwatch::change(bool ran, bool runs, Time now) {
  total = read(now);
  since = std::max(since, now);
  lanes += static_cast<int>(runs) - static_cast<int>(ran);
}

void CallClock::change(LaneId kind, State from, State to, Time now) {
  const auto index = static_cast<size_t>(kind);
  const std::lock_guard lock(mutex_);
  in_calls_[index].change(from != State::outside, to != State::outside, now);
  waiting_[index].change(from == State::waiting, to == State::waiting, now);
}

CallClock::Reading CallClock::read(LaneId kind, Time now) const {
  const auto index = static_cast<size_t>(kind);
  const std::lock_guard lock(mutex_);
  return {in_calls_[index].read(now), waiting_[index].read(now), waiting_[index].lanes > 0};
}

}  // namespace convoke::status
