// When one rank in one meeting tries again, and when it gives up.
#pragma once

#include <algorithm>
#include <functional>

#include "base/time.hpp"

namespace convoke {

class MeetingClock {
 public:
  // `waiters` is the number of ranks that wait for the same thing.
  MeetingClock(std::function<Time()> source, Time deadline, int waiters)
      : now(std::move(source)), start_(now()), deadline_(deadline), waiters_(waiters) {}

  const std::function<Time()> now;

  Time deadline() const { return deadline_; }
  bool expired() const { return now() >= deadline_; }
  Duration elapsed() const { return now() - start_; }

  // How long a healthy store may take to answer, if all the waiters ask at once.
  Duration longest_answer() const {
    return std::chrono::milliseconds(500) + waiters_ * std::chrono::microseconds(200);
  }

  // When to give up on a request. It is past the deadline, so that a rank that has run out of time
  // can still find out why.
  Time request_deadline() const { return after(std::max(deadline_, now()), longest_answer()); }

  // How long to wait between two tries. It grows with the time already spent, so it adds only a
  // bounded fraction to that. It also grows with the number of waiters, which may share a few
  // cores.
  Duration retry_delay() const {
    using namespace std::chrono_literals;
    const Duration leisurely = std::max<Duration>(waiters_ * 400us, elapsed() / 50);
    const Duration longest = std::clamp<Duration>(leisurely, 5ms, 250ms);
    const Duration shortest = std::min<Duration>(waiters_ * 25us, longest);
    return std::clamp(elapsed() / 6, shortest, longest);
  }

  // Moves the deadline to now, which leaves each further request only `longest_answer`.
  void expire() { deadline_ = std::min(deadline_, now()); }

 private:
  const Time start_;
  Time deadline_;
  const int waiters_;
};

}  // namespace convoke
