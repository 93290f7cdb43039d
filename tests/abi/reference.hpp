// What convoke.h says that reductions give, worked out one element at a time.
#pragma once

#include <convoke.h>

#include <cstdint>
#include <random>
#include <vector>

namespace convoke::test {

using Bytes = std::vector<uint8_t>;

// Gives the same numbers with every standard library, which the standard distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  size_t below(size_t limit) { return bits() % limit; }
  bool one_in(size_t odds) { return below(odds) == 0; }
  auto pick(const auto& choices) { return choices[below(std::size(choices))]; }

  // The numbers below `count`, in any order.
  std::vector<int> permutation(int count);

  Bytes bytes(size_t count);

 private:
  std::mt19937_64 engine_;
};

std::vector<convoke_dtype> all_types();
std::vector<convoke_op> all_operators();
bool has_operator(convoke_dtype dtype, convoke_op op);

// Elements whose reduction over up to 8 ranks has the same bits in any order.
Bytes orderless_elements(Random& random, convoke_dtype dtype, convoke_op op, size_t count);

// Elements whose sums and products round, so that the order shows. A few are any bits at all.
Bytes rounding_elements(Random& random, convoke_dtype dtype, size_t count);

// A small whole number as one element.
Bytes element_of(convoke_dtype dtype, int number);

// ((first op second) op third) and so on.
Bytes left_fold(convoke_dtype dtype, convoke_op op, const std::vector<Bytes>& inputs);

}  // namespace convoke::test
