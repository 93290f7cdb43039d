// The arithmetic of one element, which defines the bits of every reduction. It is all constexpr
// and calls nothing at run time, so that device code can share it. It assumes the default
// floating-point modes, and a compiler that does not fuse a multiplication with an addition.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace convoke::kernels {

inline constexpr int kFloatMantissaBits = 23;
inline constexpr int kFloatBias = 127;
inline constexpr uint32_t kFloatSign = 0x8000'0000;
inline constexpr uint32_t kFloatInfinity = 0x7f80'0000;

template <std::floating_point T>
constexpr auto bits_of(T value) {
  return std::bit_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(value);
}

constexpr float power_of_two(int exponent) {
  return std::bit_cast<float>((exponent + kFloatBias) << kFloatMantissaBits);
}

template <std::floating_point T>
constexpr bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

// bits / 2^places, rounded to nearest even.
constexpr uint32_t shift_right_rounding(uint32_t bits, int places) {
  const uint32_t odd = bits >> places & 1;
  return (bits + (1U << (places - 1)) - 1 + odd) >> places;
}

template <std::floating_point T>
struct ComplexNumber {
  T real;
  T imaginary;
};

// ---- Formats: an element lies in memory as Stored, and is combined as Wide ----------------------

template <std::integral T>
struct Integer {
  using Stored = T;
  using Wide = T;
  static constexpr T widen(T value) { return value; }
  static constexpr T narrow(T value) { return value; }
};

struct Bool {
  using Stored = uint8_t;
  using Wide = uint8_t;
  static constexpr uint8_t widen(uint8_t value) { return value != 0 ? 1 : 0; }
  static constexpr uint8_t narrow(uint8_t value) { return value; }
};

template <std::floating_point T>
struct Float {
  using Stored = T;
  using Wide = T;
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  static constexpr T widen(T value) { return value; }
  static constexpr T narrow(T value) { return is_nan(value) ? kNan : value; }
};

template <std::floating_point T>
struct Complex {
  using Stored = ComplexNumber<T>;
  using Wide = ComplexNumber<T>;
  static constexpr Wide widen(Stored value) { return value; }
  static constexpr Stored narrow(Wide value) {
    return {Float<T>::narrow(value.real), Float<T>::narrow(value.imaginary)};
  }
};

// The upper half of a float32.
struct BFloat16 {
  using Stored = uint16_t;
  using Wide = float;
  static constexpr uint16_t kNan = 0x7fc0;
  static constexpr float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static constexpr uint16_t narrow(float value) {
    return is_nan(value) ? kNan : static_cast<uint16_t>(shift_right_rounding(bits_of(value), 16));
  }
};

// A float whose exponent is narrower than float32's. Without infinities, the largest exponent
// holds ordinary numbers and one NaN, which is also the result of overflow.
template <std::unsigned_integral Bits, int kMantissaBits, bool kHasInfinity>
struct SmallFloat {
  using Stored = Bits;
  using Wide = float;

  static constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  static constexpr int kBias = (1 << (kSignBit - kMantissaBits - 1)) - 1;

  // Magnitudes in this format.
  static constexpr uint32_t kAllOnes = (1U << kSignBit) - 1;
  static constexpr uint32_t kFirstNormal = 1U << kMantissaBits;
  static constexpr uint32_t kOverflow = kHasInfinity ? kAllOnes + 1 - kFirstNormal : kAllOnes;
  static constexpr uint32_t kNan = kOverflow | kFirstNormal / 2;

  // How they relate to float32.
  static constexpr int kDroppedBits = kFloatMantissaBits - kMantissaBits;
  static constexpr uint32_t kRebias = uint32_t{kFloatBias - kBias} << kFloatMantissaBits;
  static constexpr float kSmallestNormal = power_of_two(1 - kBias);
  static constexpr float kSubnormalStep = power_of_two(1 - kBias - kMantissaBits);
  // Its last place is one subnormal step, so adding it rounds a small value to whole steps.
  static constexpr float kSubnormalRounder = kSubnormalStep * power_of_two(kFloatMantissaBits);

  static constexpr float widen(Bits bits) {
    const uint32_t sign = uint32_t{bits} >> kSignBit << 31;
    return std::bit_cast<float>(sign | widen_magnitude(bits & kAllOnes));
  }

  static constexpr Bits narrow(float value) {
    if (is_nan(value)) return kNan;
    const uint32_t sign = bits_of(value) >> 31 << kSignBit;
    const uint32_t magnitude = narrow_magnitude(bits_of(value) & ~kFloatSign);
    return static_cast<Bits>(magnitude == kNan ? kNan : sign | magnitude);
  }

 private:
  static constexpr uint32_t widen_magnitude(uint32_t magnitude) {
    if (magnitude < kFirstNormal) return bits_of(static_cast<float>(magnitude) * kSubnormalStep);
    const uint32_t aligned = magnitude << kDroppedBits;
    return magnitude < kOverflow ? aligned + kRebias : aligned | kFloatInfinity;
  }

  static constexpr uint32_t narrow_magnitude(uint32_t magnitude) {
    if (magnitude < bits_of(kSmallestNormal)) {
      return bits_of(std::bit_cast<float>(magnitude) + kSubnormalRounder) -
             bits_of(kSubnormalRounder);
    }
    return std::min(shift_right_rounding(magnitude - kRebias, kDroppedBits), uint32_t{kOverflow});
  }
};

using Float8E4M3 = SmallFloat<uint8_t, 3, false>;
using Float8E5M2 = SmallFloat<uint8_t, 2, true>;
using Float16 = SmallFloat<uint16_t, 10, true>;

// ---- Operators, on wide values. Signed integers wrap by being combined as unsigned --------------

struct Sum {};
struct Product {};
struct Minimum {};
struct Maximum {};
struct BitAnd {};
struct BitOr {};
struct BitXor {};

template <class T>
requires std::unsigned_integral<T> || std::floating_point<T>
constexpr T combine(Sum, T a, T b) { return static_cast<T>(a + b); }

template <std::unsigned_integral T>
constexpr T combine(Product, T a, T b) {
  return static_cast<T>(uint64_t{a} * b);  // promotion to int could overflow
}

template <std::floating_point T>
constexpr T combine(Product, T a, T b) {
  return a * b;
}

template <class T>
constexpr ComplexNumber<T> combine(Product, ComplexNumber<T> a, ComplexNumber<T> b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

template <std::integral T>
constexpr T combine(Minimum, T a, T b) {
  return std::min(a, b);
}

template <std::integral T>
constexpr T combine(Maximum, T a, T b) {
  return std::max(a, b);
}

// When neither is smaller, merging their bits keeps a NaN a NaN and prefers -0 to +0.
template <std::floating_point T>
constexpr T combine(Minimum, T a, T b) {
  return std::bit_cast<T>(bits_of(a < b ? a : b) | bits_of(b < a ? b : a));
}

template <std::floating_point T>
constexpr T combine(Maximum, T a, T b) {
  return -combine(Minimum{}, -a, -b);
}

template <std::unsigned_integral T>
constexpr T combine(BitAnd, T a, T b) {
  return a & b;
}

template <std::unsigned_integral T>
constexpr T combine(BitOr, T a, T b) {
  return a | b;
}

template <std::unsigned_integral T>
constexpr T combine(BitXor, T a, T b) {
  return a ^ b;
}

// ---- Averages -----------------------------------------------------------------------------------

// The division is done in 64 bits, as the divisor need not fit T.
template <std::integral T>
constexpr T divide(T sum, uint32_t divisor) {
  using Long = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  return static_cast<T>(Long{sum} / Long{divisor});
}

template <std::floating_point T>
constexpr T divide(T sum, uint32_t divisor) {
  return sum / static_cast<T>(divisor);
}

}  // namespace convoke::kernels
