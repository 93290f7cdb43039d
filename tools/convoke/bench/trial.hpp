// One collective at one size, in place or not.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "bench/bench.hpp"
#include "bench/collectives.hpp"
#include "bench/pattern.hpp"

namespace convoke::tool {

class Trial {
 public:
  Trial(convoke_comm* comm, const BenchOptions& options, size_t count, bool in_place);

  // The bytes in the larger buffer.
  size_t bytes() const { return std::max(send_.size(), recv_.size()); }

  // Every rank calls it, and gets the same answer.
  Measurement measure();

 private:
  double time_calls(uint64_t calls);
  void await_stream() const;
  uint64_t calls_that_fill(double seconds);
  uint64_t count_wrong();
  Pattern expected(const Patterns& patterns, int block) const;

  const BenchOptions& options_;
  const Collective& collective_;
  int rank_;
  int ranks_;
  std::vector<size_t> counts_;
  std::vector<std::byte> memory_;
  // If set, calls use it, and `memory_` is its copy.
  std::unique_ptr<std::byte, decltype(&convoke_buffer_free)> on_gpu_{nullptr, convoke_buffer_free};
  convoke_options on_stream_ = CONVOKE_OPTIONS_INIT;
  std::span<std::byte> send_;
  std::span<std::byte> recv_;
  Arguments arguments_{};
};

}  // namespace convoke::tool
