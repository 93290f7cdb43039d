#pragma once

#include <chrono>

// In seconds. All ranks share one machine, and so this clock.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}
