// Builds the kernels of every type and operator from one instruction set's Loops::fold. Types share
// a fold wherever their bits agree, which keeps the library small and quick to compile.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "reduce/element.hpp"
#include "reduce/float_modes.hpp"
#include "reduce/instruction_sets.hpp"
#include "reduce/scalar_loops.hpp"

namespace convoke::kernels {

template <class Loops>
class TableBuilder {
 public:
  static constexpr KernelTable build() {
    KernelTable table;
    table[CONVOKE_INT8] = integer_kernels<int8_t>();
    table[CONVOKE_INT16] = integer_kernels<int16_t>();
    table[CONVOKE_INT32] = integer_kernels<int32_t>();
    table[CONVOKE_INT64] = integer_kernels<int64_t>();
    table[CONVOKE_UINT8] = integer_kernels<uint8_t>();
    table[CONVOKE_UINT16] = integer_kernels<uint16_t>();
    table[CONVOKE_UINT32] = integer_kernels<uint32_t>();
    table[CONVOKE_UINT64] = integer_kernels<uint64_t>();
    table[CONVOKE_BOOL] = bool_kernels();
    table[CONVOKE_FLOAT8_E4M3] = float_kernels<Float8E4M3>();
    table[CONVOKE_FLOAT8_E5M2] = float_kernels<Float8E5M2>();
    table[CONVOKE_FLOAT16] = float_kernels<Float16>();
    table[CONVOKE_BFLOAT16] = float_kernels<BFloat16>();
    table[CONVOKE_FLOAT32] = float_kernels<Float<float>>();
    table[CONVOKE_FLOAT64] = float_kernels<Float<double>>();
    table[CONVOKE_COMPLEX64] = complex_kernels<float>();
    table[CONVOKE_COMPLEX128] = complex_kernels<double>();
    return table;
  }

 private:
  template <class T>
  static constexpr TypeKernels integer_kernels() {
    using Unsigned = Integer<std::make_unsigned_t<T>>;
    TypeKernels type{.scale = scale<Unsigned>};
    type.reduce[CONVOKE_SUM] = type.reduce[CONVOKE_AVG] = sum_integers<T>;
    type.reduce[CONVOKE_PROD] = reduce<Unsigned, Product>;
    type.reduce[CONVOKE_MIN] = reduce<Integer<T>, Minimum>;
    type.reduce[CONVOKE_MAX] = reduce<Integer<T>, Maximum>;
    type.reduce[CONVOKE_BAND] = reduce_bytes<BitAnd, sizeof(T)>;
    type.reduce[CONVOKE_BOR] = reduce_bytes<BitOr, sizeof(T)>;
    type.reduce[CONVOKE_BXOR] = reduce_bytes<BitXor, sizeof(T)>;
    return type;
  }

  static constexpr TypeKernels bool_kernels() {
    TypeKernels type;
    for (auto op : {CONVOKE_PROD, CONVOKE_MIN, CONVOKE_BAND})
      type.reduce[op] = reduce<Bool, BitAnd>;
    for (auto op : {CONVOKE_SUM, CONVOKE_MAX, CONVOKE_BOR}) type.reduce[op] = reduce<Bool, BitOr>;
    type.reduce[CONVOKE_BXOR] = reduce<Bool, BitXor>;
    return type;
  }

  template <class Format>
  static constexpr TypeKernels float_kernels() {
    TypeKernels type{.scale = scale<Format>};
    type.reduce[CONVOKE_SUM] = type.reduce[CONVOKE_AVG] = reduce<Format, Sum>;
    type.reduce[CONVOKE_PROD] = reduce<Format, Product>;
    type.reduce[CONVOKE_MIN] = reduce<Format, Minimum>;
    type.reduce[CONVOKE_MAX] = reduce<Format, Maximum>;
    return type;
  }

  template <class T>
  static constexpr TypeKernels complex_kernels() {
    TypeKernels type{.scale = scale<Complex<T>>};
    type.reduce[CONVOKE_SUM] = type.reduce[CONVOKE_AVG] = sum_components<T>;
    type.reduce[CONVOKE_PROD] = reduce<Complex<T>, Product>;
    return type;
  }

  template <class Format, class Op>
  static void reduce(void* out, Sources sources, size_t count, uint32_t divisor) {
    if constexpr (std::integral<typename Format::Wide>) {
      Loops::template fold<Format, Op>(out, sources, count, divisor);
    } else {
      const StandardFloatModes modes;
      Loops::template fold<Format, Op>(out, sources, count, divisor);
    }
  }

  template <class Op, size_t kElementSize>
  static void reduce_bytes(void* out, Sources sources, size_t count, uint32_t divisor) {
    reduce<Integer<uint8_t>, Op>(out, sources, count * kElementSize, divisor);
  }

  template <class T>
  static void sum_components(void* out, Sources sources, size_t count, uint32_t divisor) {
    reduce<Float<T>, Sum>(out, sources, 2 * count, divisor);
  }

  // Vector units cannot divide integers, so that takes a pass of its own.
  template <class T>
  static void sum_integers(void* out, Sources sources, size_t count, uint32_t divisor) {
    reduce<Integer<std::make_unsigned_t<T>>, Sum>(out, sources, count, 1);
    if (divisor == 1) return;
    for (T& sum : std::span(static_cast<T*>(out), count)) sum = divide(sum, divisor);
  }

  // Multiplies by a short array of copies of the factor, piece by piece, to reuse the product's
  // kernel.
  template <class Format>
  static void scale(void* out, const void* in, const void* factor, size_t count) {
    using Stored = typename Format::Stored;
    std::array<Stored, 4096 / sizeof(Stored)> factors;
    std::fill_n(factors.begin(), std::min(count, factors.size()),
                *static_cast<const Stored*>(factor));
    for (size_t done = 0; done < count; done += factors.size()) {
      const SourcePair sources{static_cast<const Stored*>(in) + done, factors.data()};
      reduce<Format, Product>(static_cast<Stored*>(out) + done, sources,
                              std::min(count - done, factors.size()), 1);
    }
  }
};

template <class Loops>
inline constexpr KernelTable kKernelTable = TableBuilder<Loops>::build();

}  // namespace convoke::kernels
