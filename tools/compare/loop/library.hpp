// What the timing loop needs from a contestant. Each program links one implementation.
#pragma once

#include <span>

namespace library {

struct Place {
  int rank;
  int size;
};

Place start();
void stop();

// The collective that is timed, in place.
void allreduce_sum(std::span<float> values);

// For the loop's own bookkeeping, in place.
void allreduce_max(std::span<double> values);

}  // namespace library
