// What the tests of the allocator's buffers share.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "support.hpp"

namespace convoke::test::allocated {

inline constexpr size_t kCount = 300'007;

struct Allocated {
  explicit Allocated(size_t count = kCount) {
    void* memory = nullptr;
    ok(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, count * sizeof(int32_t), &memory));
    values = {static_cast<int32_t*>(memory), count};
  }
  Allocated(const Allocated&) = delete;
  ~Allocated() { convoke_buffer_free(values.data()); }

  std::span<int32_t> values;
};

inline bool counts_up(std::span<const int32_t> values, int32_t first, int32_t step) {
  return std::ranges::all_of(
      values, [&](int32_t value) { return value == std::exchange(first, first + step); });
}

inline void sum(Ranks& ranks, std::span<Allocated> send, std::span<Allocated> recv,
                const char* algorithm = nullptr) {
  const int size = ranks.size();
  for (int rank = 0; rank < size; ++rank) {
    std::iota(send[rank].values.begin(), send[rank].values.end(), rank);
  }
  ranks.succeed([&](int rank, const convoke_options* given) {
    convoke_options options = *given;
    options.algorithm = algorithm;
    return convoke_allreduce(ranks[rank], send[rank].values.data(), recv[rank].values.data(),
                             send[rank].values.size(), CONVOKE_INT32, CONVOKE_SUM, &options);
  });
  for (const Allocated& result : recv) CHECK(counts_up(result.values, size * (size - 1) / 2, size));
}

}  // namespace convoke::test::allocated
