// Reduces one element at a time: for short buffers, and for CPUs without a vector target.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include "reduce/element.hpp"

namespace convoke::kernels {

using Sources = std::span<const void* const>;

// These divide within the fold, so that the result is narrowed only once.
template <class Format, class Op>
concept FloatSum = std::same_as<Op, Sum> && std::floating_point<typename Format::Wide>;

// The commonest reduction, a plain sum of two, gets loops with nothing in them but the additions.
// 8-bit floats would not gain, as their conversions dominate.
template <class Format, class Op>
concept HasPairLoop = FloatSum<Format, Op> &&(sizeof(typename Format::Stored) > 1);

using SourcePair = std::array<const void*, 2>;

class ScalarLoops {
 public:
  template <class Format, class Op>
  [[gnu::noinline]] static void fold(void* out, Sources sources, size_t count, uint32_t divisor) {
    if constexpr (HasPairLoop<Format, Op>) {
      if (sources.size() == 2 && divisor == 1) {
        return fold_each<Format, Op>(out, SourcePair{sources[0], sources[1]}, count, 1);
      }
    }
    fold_each<Format, Op>(out, sources, count, divisor);
  }

 private:
  template <class Format, class Op, class SourceList>
  static void fold_each(void* out, SourceList sources, size_t count, uint32_t divisor) {
    using Stored = typename Format::Stored;
    for (size_t i = 0; i < count; ++i) {
      auto value = Format::widen(static_cast<const Stored*>(sources[0])[i]);
      for (size_t source = 1; source < sources.size(); ++source) {
        value = combine(Op{}, value, Format::widen(static_cast<const Stored*>(sources[source])[i]));
      }
      if constexpr (FloatSum<Format, Op>) {
        if (divisor != 1) value = divide(value, divisor);
      }
      static_cast<Stored*>(out)[i] = Format::narrow(value);
    }
  }
};

}  // namespace convoke::kernels
