#pragma once

#include <atomic>
#include <cstdint>

namespace convoke {

// One thread adds at a time, which spares it an atomic read-modify-write. Any thread may read.
class Counter {
 public:
  void add(uint64_t amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace convoke
