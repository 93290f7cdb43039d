#include <convoke.h>

#include <stdexcept>

#include "library.hpp"

namespace library {
namespace {

convoke_comm* world = nullptr;

void check(convoke_status status) {
  if (status != CONVOKE_OK) throw std::runtime_error(convoke_last_error());
}

}  // namespace

Place start() {
  check(convoke_comm_create(nullptr, &world));
  return {convoke_comm_rank(world), convoke_comm_size(world)};
}

void stop() { check(convoke_comm_destroy(world)); }

void allreduce_sum(std::span<float> values) {
  check(convoke_allreduce(world, values.data(), values.data(), values.size(), CONVOKE_FLOAT32,
                          CONVOKE_SUM, nullptr));
}

void allreduce_max(std::span<double> values) {
  check(convoke_allreduce(world, values.data(), values.data(), values.size(), CONVOKE_FLOAT64,
                          CONVOKE_MAX, nullptr));
}

}  // namespace library
