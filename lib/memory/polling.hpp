// A GPU wakes nobody, so whoever waits for one must keep looking.
#pragma once

#include <algorithm>
#include <thread>

#include "base/time.hpp"

namespace convoke {

// How long to sleep before the next look. A long wait is lengthened by a thousandth at most.
inline Duration gpu_poll_interval(Duration waited) {
  using namespace std::chrono_literals;
  return std::clamp<Duration>(waited / 1024, 50us, 2ms);
}

// False if the time runs out first.
bool poll_until(auto condition, Duration longest) {
  const Time start = Clock::now();
  while (!condition()) {
    const Duration waited = Clock::now() - start;
    if (waited > longest) return false;
    waited < std::chrono::milliseconds(1) ? std::this_thread::yield()
                                          : std::this_thread::sleep_for(gpu_poll_interval(waited));
  }
  return true;
}

}  // namespace convoke
