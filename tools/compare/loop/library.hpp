// What the timing loop needs from a contestant. Each program links one implementation.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <span>

namespace library {

struct Place {
  int rank;
  int size;
};

inline bool acts_as_framework() { return std::getenv("LOOP_FRAMEWORK") != nullptr; }

Place start();
void stop();

// Memory that the contestant likes best, which lasts until the end. Every rank calls it, once.
float* allocate(size_t count);

// The collectives that are timed. The larger buffer has a block for each rank.
void allreduce_sum(std::span<float> values);
void reduce_scatter_sum(std::span<const float> send, std::span<float> recv);
void allgather(std::span<const float> send, std::span<float> recv);
void alltoall(std::span<const float> send, std::span<float> recv);
void broadcast(std::span<float> values, int root);

// Tagged messages, which only the contestants of driven.cpp have.
void start_send(const float& value, int to, int tag);
void start_receive(float& value, int from, int tag);
void finish_messages();

// For the loop's own bookkeeping, in place.
void allreduce_max(std::span<double> values);

// Also a barrier.
inline double agreed_max(double value) {
  allreduce_max({&value, 1});
  return value;
}

}  // namespace library
