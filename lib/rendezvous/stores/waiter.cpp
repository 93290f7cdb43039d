#include "rendezvous/stores/waiter.hpp"

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace convoke {

using namespace std::chrono_literals;

Waiter::Waiter(Time deadline, std::stop_token stop, int crowd)
    : deadline_(deadline), stop_(std::move(stop)), crowd_(crowd) {
  if (stop_.stop_possible()) on_stop_.emplace(stop_, [&bell = bell_.emplace()] { bell.ring(); });
}

Time Waiter::request_deadline() const { return after(std::max(deadline_, Clock::now()), 500ms); }

Duration Waiter::retry_delay() const {
  const Duration leisurely = std::max<Duration>(crowd_ * 400us, elapsed() / 50);
  const Duration longest = std::clamp<Duration>(leisurely, 5ms, 250ms);
  const Duration shortest = std::min<Duration>(crowd_ * 25us, longest);
  return std::clamp(elapsed() / 6, shortest, longest);
}

void Waiter::check_stop() const {
  if (stop_.stop_requested()) fail(CONVOKE_ERROR_ABORTED, "this rank aborted while ranks met");
}

void Waiter::poll(std::vector<pollfd>& watched, Time until) const {
  check_alarm();
  until = std::min(until, alarm_time_);
  const std::chrono::nanoseconds span = std::clamp<Duration>(until - Clock::now(), 0s, 1h);
  const timespec timeout = {.tv_sec = span / 1s, .tv_nsec = (span % 1s).count()};
  for (pollfd& entry : watched) entry.revents = 0;

  watched.push_back(bell_ ? bell_->handle() : pollfd{.fd = -1});
  if (::ppoll(watched.data(), watched.size(), &timeout, nullptr) < 0 && errno != EINTR) {
    fail_with_errno("wait for the store");
  }
  watched.pop_back();
  check_stop();
}

void Waiter::pause(Time until) const {
  std::vector<pollfd> nothing;
  poll(nothing, std::min(until, Clock::now() + retry_delay()));
}

void Waiter::set_alarm(Time when, std::function<void()> action) {
  alarm_time_ = when;
  alarm_ = std::move(action);
}

void Waiter::check_alarm() const {
  if (Clock::now() < alarm_time_) return;
  alarm_time_ = kNever;
  alarm_();
}

void Waiter::wind_down() {
  alarm_time_ = kNever;
  on_stop_.reset();
  bell_.reset();
  stop_ = {};
  deadline_ = Clock::now();
}

}  // namespace convoke
