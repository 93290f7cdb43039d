// Reduces one element at a time: for short buffers, and for CPUs without a vector target.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include "reduce/element.hpp"

namespace convoke::kernels {

using Sources = std::span<const void* const>;

// These take their divisor within the fold, so that they are narrowed only once.
template <class Format, class Op>
concept FloatSum = std::same_as<Op, Sum> && std::floating_point<typename Format::Wide>;

struct ScalarLoops {
  template <class Format, class Op>
  [[gnu::noinline]] static void fold(void* out, Sources sources, size_t count, uint32_t divisor) {
    using Stored = typename Format::Stored;
    for (size_t i = 0; i < count; ++i) {
      auto value = Format::widen(static_cast<const Stored*>(sources[0])[i]);
      for (const void* source : sources.subspan(1)) {
        value = combine(Op{}, value, Format::widen(static_cast<const Stored*>(source)[i]));
      }
      if constexpr (FloatSum<Format, Op>) {
        if (divisor != 1) value = divide(value, divisor);
      }
      static_cast<Stored*>(out)[i] = Format::narrow(value);
    }
  }
};

}  // namespace convoke::kernels
