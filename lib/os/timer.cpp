#include "os/timer.hpp"

#include <sys/timerfd.h>

#include <algorithm>

#include "base/error.hpp"

namespace convoke::os {

Timer::Timer() : descriptor_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (!descriptor_) fail_with_errno("create a timer");
}

pollfd Timer::ring_in(Duration delay) {
  constexpr int64_t kSecond = 1'000'000'000;
  // Zero would stop the timer.
  const int64_t nanoseconds = std::max<int64_t>(std::chrono::nanoseconds(delay).count(), 1);
  const itimerspec setting = {.it_value = {nanoseconds / kSecond, nanoseconds % kSecond}};
  ::timerfd_settime(descriptor_.get(), 0, &setting, nullptr);
  return {descriptor_.get(), POLLIN, 0};
}

}  // namespace convoke::os
