// What the kernels must compute, written from the definitions and sharing no code with them.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "convoke.h"

namespace reference {

using Bytes = std::vector<uint8_t>;

template <class T>
Bytes to_bytes(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const uint8_t*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

// An 8- or 16-bit float, as the sorted list of its magnitudes.
class SmallFloat {
 public:
  static const SmallFloat& of(convoke_dtype dtype);

  float decode(uint32_t code) const;
  uint32_t encode(float value) const;

  // Indexed by code. The last is the first code that is not finite, valued as if it were.
  const std::vector<double>& magnitudes() const { return magnitudes_; }

 private:
  SmallFloat(int exponent_bits, int mantissa_bits, uint32_t largest, uint32_t nan);

  uint32_t sign_;
  uint32_t nan_;
  std::vector<double> magnitudes_;
};

bool has_operator(convoke_dtype dtype, convoke_op op);

Bytes reduce(convoke_dtype dtype, convoke_op op, const std::vector<Bytes>& sources,
             uint32_t divisor);

}  // namespace reference
