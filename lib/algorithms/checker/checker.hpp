// Proves an algorithm correct by running every rank's schedule on symbols instead of numbers. It
// assumes only what the executor guarantees, so the result holds for every count, type and
// operator.
#pragma once

#include <span>

#include "algorithms/algorithm.hpp"

namespace convoke::checker {

inline constexpr int kMostRanks = 256;

// The call that the schedules are to serve.
struct Scenario {
  Operation operation = Operation::barrier;
  int root = 0;
  bool in_place = false;
  bool scaled = false;  // a pre-scaled sum
  bool in_rank_order = false;
};

// Takes a schedule for each rank. Throws an Error that names the first fault.
void check(const Scenario& scenario, std::span<const Schedule> schedules);

// Checks the algorithm in every scenario that its operation has.
void check(const Algorithm& algorithm, int size, int root, const Shape* shape = nullptr);

}  // namespace convoke::checker
