// In place of the timing loop: says when the first allreduce ended, on the monotonic clock.
#include <array>
#include <chrono>
#include <cstdio>

#include "library.hpp"

int main() {
  const library::Place place = library::start();
  std::array<float, 1> sum = {1};
  library::allreduce_sum(sum);
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  if (sum[0] != static_cast<float>(place.size)) {
    std::fputs("allreduce got a wrong sum\n", stderr);
    return 1;
  }
  std::printf("reduced at %.6f\n", now.count());
  library::allreduce_sum(sum);  // so that no rank's leaving slows another's first call
  library::stop();
}
