#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace reference {
namespace {

struct Reduction {
  template <class T>
  T element(size_t source, size_t index) const {
    T value;
    std::memcpy(&value, &sources[source][index * sizeof(T)], sizeof(T));
    return value;
  }

  // Applies `fold` to each index.
  template <class T, class Fold>
  Bytes map(Fold fold) const {
    std::vector<T> results(sources[0].size() / sizeof(T));
    for (size_t i = 0; i < results.size(); ++i) results[i] = static_cast<T>(fold(i));
    return to_bytes(results);
  }

  convoke_op op;
  const std::vector<Bytes>& sources;
  uint32_t divisor;
};

template <class T>
T combine_integers(convoke_op op, T a, T b) {
  T wrapped{};
  switch (op) {
    case CONVOKE_PROD:
      __builtin_mul_overflow(a, b, &wrapped);
      return wrapped;
    case CONVOKE_MIN:
      return a < b ? a : b;
    case CONVOKE_MAX:
      return a > b ? a : b;
    case CONVOKE_BAND:
      return a & b;
    case CONVOKE_BOR:
      return a | b;
    case CONVOKE_BXOR:
      return a ^ b;
    default:
      __builtin_add_overflow(a, b, &wrapped);
      return wrapped;
  }
}

template <class T>
Bytes reduce_integers(const Reduction& r) {
  __extension__ using Huge = __int128;
  return r.map<T>([&](size_t i) {
    T value = r.element<T>(0, i);
    for (size_t s = 1; s < r.sources.size(); ++s) {
      value = combine_integers(r.op, value, r.element<T>(s, i));
    }
    return Huge{value} / r.divisor;
  });
}

Bytes reduce_bools(const Reduction& r) {
  return r.map<uint8_t>([&](size_t i) {
    size_t trues = 0;
    for (const Bytes& source : r.sources) trues += source[i] != 0 ? 1 : 0;
    if (r.op == CONVOKE_BXOR) return trues % 2 == 1;
    const bool any = r.op == CONVOKE_SUM || r.op == CONVOKE_MAX || r.op == CONVOKE_BOR;
    return any ? trues > 0 : trues == r.sources.size();
  });
}

template <class T>
T canonical(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <class T>
T combine_floats(convoke_op op, T a, T b) {
  if (op == CONVOKE_SUM || op == CONVOKE_AVG) return a + b;
  if (op == CONVOKE_PROD) return a * b;
  if (std::isnan(a) || std::isnan(b)) return NAN;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == (op == CONVOKE_MIN) ? a : b;
}

template <class T, class Read>
T fold_floats(const Reduction& r, Read read) {
  T value = read(0);
  for (size_t s = 1; s < r.sources.size(); ++s) value = combine_floats(r.op, value, read(s));
  return canonical(value / static_cast<T>(r.divisor));
}

template <class T>
Bytes reduce_floats(const Reduction& r) {
  return r.map<T>(
      [&](size_t i) { return fold_floats<T>(r, [&](size_t s) { return r.element<T>(s, i); }); });
}

template <class Code>
Bytes reduce_small_floats(const Reduction& r, const SmallFloat& format) {
  return r.map<Code>([&](size_t i) {
    return format.encode(
        fold_floats<float>(r, [&](size_t s) { return format.decode(r.element<Code>(s, i)); }));
  });
}

template <class T>
Bytes reduce_complex(const Reduction& r) {
  if (r.op != CONVOKE_PROD) return reduce_floats<T>(r);
  struct Pair {
    T re, im;
  };
  return r.map<Pair>([&](size_t i) {
    auto x = r.element<Pair>(0, i);
    for (size_t s = 1; s < r.sources.size(); ++s) {
      const auto y = r.element<Pair>(s, i);
      x = {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
    }
    return Pair{canonical(x.re), canonical(x.im)};
  });
}

}  // namespace

SmallFloat::SmallFloat(int exponent_bits, int mantissa_bits, uint32_t largest, uint32_t nan)
    : sign_(1U << (exponent_bits + mantissa_bits)), nan_(nan) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const uint32_t steps = 1U << mantissa_bits;
  for (uint32_t code = 0; code <= largest + 1; ++code) {
    const int exponent = static_cast<int>(code / steps);
    const double fraction = static_cast<double>(code % steps) / steps;
    magnitudes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                        : std::ldexp(1 + fraction, exponent - bias));
  }
}

const SmallFloat& SmallFloat::of(convoke_dtype dtype) {
  static const SmallFloat e4m3(4, 3, 0x7e, 0x7f);
  static const SmallFloat e5m2(5, 2, 0x7b, 0x7e);
  static const SmallFloat float16(5, 10, 0x7bff, 0x7e00);
  static const SmallFloat bfloat16(8, 7, 0x7f7f, 0x7fc0);
  if (dtype == CONVOKE_FLOAT8_E4M3) return e4m3;
  if (dtype == CONVOKE_FLOAT8_E5M2) return e5m2;
  return dtype == CONVOKE_FLOAT16 ? float16 : bfloat16;
}

float SmallFloat::decode(uint32_t code) const {
  const uint32_t index = code & ~sign_;
  const size_t overflow = magnitudes_.size() - 1;
  if (index == nan_ || index > overflow) return NAN;
  const float magnitude = index == overflow ? INFINITY : static_cast<float>(magnitudes_[index]);
  return (code & sign_) != 0 ? -magnitude : magnitude;
}

uint32_t SmallFloat::encode(float value) const {
  if (std::isnan(value)) return nan_;
  const double magnitude = std::fabs(value);
  const double* list = magnitudes_.data();
  auto code = static_cast<uint32_t>(
      std::lower_bound(list, list + magnitudes_.size() - 1, magnitude) - list);
  if (code > 0) {
    const double middle = (list[code - 1] + list[code]) / 2;
    if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
  }
  return code != nan_ && std::signbit(value) ? code | sign_ : code;
}

bool has_operator(convoke_dtype dtype, convoke_op op) {
  if (dtype <= CONVOKE_UINT64) return true;
  if (dtype == CONVOKE_BOOL) return op != CONVOKE_AVG;
  if (op == CONVOKE_MIN || op == CONVOKE_MAX) return dtype < CONVOKE_COMPLEX64;
  return op == CONVOKE_SUM || op == CONVOKE_PROD || op == CONVOKE_AVG;
}

Bytes reduce(convoke_dtype dtype, convoke_op op, const std::vector<Bytes>& sources,
             uint32_t divisor) {
  const Reduction r{op, sources, divisor};
  switch (dtype) {
    case CONVOKE_INT8:
      return reduce_integers<int8_t>(r);
    case CONVOKE_INT16:
      return reduce_integers<int16_t>(r);
    case CONVOKE_INT32:
      return reduce_integers<int32_t>(r);
    case CONVOKE_INT64:
      return reduce_integers<int64_t>(r);
    case CONVOKE_UINT8:
      return reduce_integers<uint8_t>(r);
    case CONVOKE_UINT16:
      return reduce_integers<uint16_t>(r);
    case CONVOKE_UINT32:
      return reduce_integers<uint32_t>(r);
    case CONVOKE_UINT64:
      return reduce_integers<uint64_t>(r);
    case CONVOKE_BOOL:
      return reduce_bools(r);
    case CONVOKE_FLOAT8_E4M3:
    case CONVOKE_FLOAT8_E5M2:
      return reduce_small_floats<uint8_t>(r, SmallFloat::of(dtype));
    case CONVOKE_FLOAT16:
    case CONVOKE_BFLOAT16:
      return reduce_small_floats<uint16_t>(r, SmallFloat::of(dtype));
    case CONVOKE_FLOAT32:
      return reduce_floats<float>(r);
    case CONVOKE_FLOAT64:
      return reduce_floats<double>(r);
    case CONVOKE_COMPLEX64:
      return reduce_complex<float>(r);
    case CONVOKE_COMPLEX128:
      return reduce_complex<double>(r);
    default:
      throw std::invalid_argument("unknown type");
  }
}

}  // namespace reference
