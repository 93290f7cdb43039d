#pragma once

#include <chrono>
#include <string>

namespace convoke {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Time = Clock::time_point;

inline constexpr Duration kForever = Duration::max();
inline constexpr Time kNever = Time::max();

// start + span, which saturates at kNever.
constexpr Time after(Time start, Duration span) {
  return span >= kNever - start ? kNever : start + span;
}

inline Time from_now(Duration span) {
  return span == kForever ? kNever : after(Clock::now(), span);
}

// The first multiple of `interval` after `now`. Tasks that wake at these times share one wake-up.
constexpr Time next_multiple(Duration interval, Time now) {
  return now - now.time_since_epoch() % interval + interval;
}

inline double seconds_in(Duration span) { return std::chrono::duration<double>(span).count(); }

// "250 ms", "1.5 s", "600 s".
std::string describe(Duration span);

}  // namespace convoke
