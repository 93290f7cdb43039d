// Samples the latency between two ranks' cores, which a hypervisor may move at each sleep.
//
// Rank 0 prints "distance NANOSECONDS" after each of many naps.
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "distance.hpp"

int main() try {
  constexpr int kNaps = 2000;
  const library::Place place = library::start();
  Distance distance(place);
  for (int nap = 0; nap < kNaps; ++nap) {
    Distance::let_hypervisor_move_cores();
    const double nanoseconds = distance.nanoseconds();
    if (place.rank == 0) std::printf("distance %.1f\n", nanoseconds);
  }
  library::stop();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
