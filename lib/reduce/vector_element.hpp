// element.hpp for a whole vector at a time, with the same bits. This file has no guard, as it is
// included once for each target.
#include <hwy/highway.h>

#include "reduce/element.hpp"

HWY_BEFORE_NAMESPACE();
namespace convoke::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;

// The bits of a vector of float32. They are signed because x86 compares signed lanes faster.
using Words = Vector<int32_t>;

HWY_INLINE Words words(uint32_t bits) {
  return hn::Set(Tag<int32_t>(), static_cast<int32_t>(bits));
}
HWY_INLINE Words as_words(Vector<float> values) { return hn::BitCast(Tag<int32_t>(), values); }
HWY_INLINE Vector<float> floats(float value) { return hn::Set(Tag<float>(), value); }
HWY_INLINE Vector<float> as_floats(Words bits) { return hn::BitCast(Tag<float>(), bits); }

template <class Bits>
HWY_INLINE Words load_as_words(const Bits* from) {
  return hn::PromoteTo(Tag<int32_t>(), hn::LoadU(hn::Rebind<Bits, Tag<int32_t>>(), from));
}

// Keeps each word's low bits.
template <class Bits>
HWY_INLINE void store_words(Words bits, Bits* to) {
  const hn::Rebind<Bits, Tag<int32_t>> narrow;
  hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(Tag<uint32_t>(), bits)), narrow, to);
}

// To nearest even.
template <int kPlaces>
HWY_INLINE Words shift_right_rounding(Words bits) {
  const Words odd = hn::And(hn::ShiftRight<kPlaces>(bits), words(1));
  return hn::ShiftRight<kPlaces>(hn::Add(hn::Add(bits, words((1U << (kPlaces - 1)) - 1)), odd));
}

template <class V>
HWY_INLINE V with_canonical_nans(V values) {
  const V nan = hn::Set(hn::DFromV<V>(), Float<hn::TFromV<V>>::kNan);
  return hn::IfThenElse(hn::Eq(values, values), values, nan);
}

// ---- Formats: load widens kWidth elements, and store narrows them -------------------------------

template <class Format>
struct Vectorised;

template <class T>
struct LanesOf {
  static constexpr size_t kWidth = hn::MaxLanes(Tag<T>());
};

template <class T>
struct Vectorised<Integer<T>> : LanesOf<T> {
  static HWY_INLINE Vector<T> load(const T* from) { return hn::LoadU(Tag<T>(), from); }
  static HWY_INLINE void store(Vector<T> values, T* to) { hn::StoreU(values, Tag<T>(), to); }
};

template <>
struct Vectorised<Bool> : Vectorised<Integer<uint8_t>> {
  static HWY_INLINE Vector<uint8_t> load(const uint8_t* from) {
    return hn::Min(hn::LoadU(Tag<uint8_t>(), from), hn::Set(Tag<uint8_t>(), 1));
  }
};

template <class T>
struct Vectorised<Float<T>> : LanesOf<T> {
  static HWY_INLINE Vector<T> load(const T* from) { return hn::LoadU(Tag<T>(), from); }
  static HWY_INLINE void store(Vector<T> values, T* to) {
    hn::StoreU(with_canonical_nans(values), Tag<T>(), to);
  }
};

template <class T>
struct ComplexVector {
  Vector<T> parts;  // real in the even lanes, imaginary in the odd
};

template <class T>
struct Vectorised<Complex<T>> {
  static constexpr size_t kWidth = LanesOf<T>::kWidth / 2;
  static HWY_INLINE ComplexVector<T> load(const ComplexNumber<T>* from) {
    return {Vectorised<Float<T>>::load(&from->real)};
  }
  static HWY_INLINE void store(ComplexVector<T> values, ComplexNumber<T>* to) {
    Vectorised<Float<T>>::store(values.parts, &to->real);
  }
};

// A vector's even elements and its odd ones, widened.
struct VectorPair {
  Vector<float> even;
  Vector<float> odd;
};

// Two elements share a word, so shifts and masks do the work of shuffles. Highway's own conversion
// truncates in older versions.
template <>
struct Vectorised<BFloat16> : LanesOf<uint16_t> {
  static HWY_INLINE VectorPair load(const uint16_t* from) {
    const Words both = hn::BitCast(Tag<int32_t>(), hn::LoadU(Tag<uint16_t>(), from));
    return {as_floats(hn::ShiftLeft<16>(both)), as_floats(hn::And(both, words(0xffff0000)))};
  }

  // Rounds after packing, where each instruction serves twice the elements. Any NaN here is either
  // an input's or a quiet one, so its upper half is enough to recognise it.
  static HWY_INLINE void store(VectorPair values, uint16_t* to) {
    const auto even = hn::BitCast(Tag<uint32_t>(), values.even);
    const auto odd = hn::BitCast(Tag<uint32_t>(), values.odd);
    const Halves upper = hn::OddEven(as_halves(odd), as_halves(hn::ShiftRight<16>(even)));
    const Halves lower = hn::OddEven(as_halves(hn::ShiftLeft<16>(odd)), as_halves(even));
    // AverageRound computes (a + b + 1) / 2 without overflow, so its top bit is the carry out of
    // the lower half. The bias makes a tie carry only if the upper half is odd, which rounds to
    // even.
    const Halves bias = hn::Or(hn::And(upper, halves(1)), halves(0x7ffe));
    const Halves rounded = hn::Add(upper, hn::ShiftRight<15>(hn::AverageRound(lower, bias)));
    const auto magnitude = hn::BitCast(Tag<int16_t>(), hn::And(upper, halves(0x7fff)));
    const auto is_nan = hn::Gt(magnitude, hn::Set(Tag<int16_t>(), kInfinity));
    hn::StoreU(
        hn::IfThenElse(hn::RebindMask(Tag<uint16_t>(), is_nan), halves(BFloat16::kNan), rounded),
        Tag<uint16_t>(), to);
  }

 private:
  using Halves = Vector<uint16_t>;
  static constexpr int16_t kInfinity = 0x7f80;

  static HWY_INLINE Halves halves(uint16_t bits) { return hn::Set(Tag<uint16_t>(), bits); }
  static HWY_INLINE Halves as_halves(Vector<uint32_t> bits) {
    return hn::BitCast(Tag<uint16_t>(), bits);
  }
};

template <class Bits, int kMantissaBits, bool kHasInfinity>
struct Vectorised<SmallFloat<Bits, kMantissaBits, kHasInfinity>> : LanesOf<float> {
  using F = SmallFloat<Bits, kMantissaBits, kHasInfinity>;

  static HWY_INLINE Vector<float> load(const Bits* from) {
    const Words bits = load_as_words(from);
    const Words sign = hn::And(hn::ShiftLeft<31 - F::kSignBit>(bits), words(kFloatSign));
    return as_floats(hn::Or(sign, widen_magnitude(hn::And(bits, words(F::kAllOnes)))));
  }

  static HWY_INLINE void store(Vector<float> values, Bits* to) {
    const Words sign = hn::ShiftLeft<F::kSignBit>(hn::BroadcastSignBit(as_words(values)));
    const Words magnitude = narrow_magnitude(as_words(hn::Abs(values)));
    const auto is_nan = hn::Eq(magnitude, words(F::kNan));
    store_words(hn::IfThenElse(is_nan, magnitude, hn::Or(sign, magnitude)), to);
  }

 private:
  static HWY_INLINE Words widen_magnitude(Words magnitude) {
    const Words subnormal =
        as_words(hn::Mul(hn::ConvertTo(Tag<float>(), magnitude), floats(F::kSubnormalStep)));
    const Words aligned = hn::ShiftLeft<F::kDroppedBits>(magnitude);
    const Words large =
        hn::IfThenElse(hn::Lt(magnitude, words(F::kOverflow)), hn::Add(aligned, words(F::kRebias)),
                       hn::Or(aligned, words(kFloatInfinity)));
    return hn::IfThenElse(hn::Lt(magnitude, words(F::kFirstNormal)), subnormal, large);
  }

  static HWY_INLINE Words narrow_magnitude(Words magnitude) {
    const Vector<float> rounder = floats(F::kSubnormalRounder);
    const Words subnormal =
        hn::Sub(as_words(hn::Add(as_floats(magnitude), rounder)), as_words(rounder));
    const Words rounded =
        shift_right_rounding<F::kDroppedBits>(hn::Sub(magnitude, words(F::kRebias)));
    const Words number = hn::IfThenElse(hn::Lt(magnitude, as_words(floats(F::kSmallestNormal))),
                                        subnormal, hn::Min(rounded, words(F::kOverflow)));
    return hn::IfThenElse(hn::Gt(magnitude, words(kFloatInfinity)), words(F::kNan), number);
  }
};

// SSE4 lacks these instructions, and Highway's emulation neither rounds nor knows infinities.
#if HWY_TARGET != HWY_SSE4
template <>
struct Vectorised<Float16> : LanesOf<float> {
  using Halves = hn::Rebind<hwy::float16_t, Tag<float>>;

  static HWY_INLINE Vector<float> load(const uint16_t* from) {
    const auto bits = hn::LoadU(hn::RebindToUnsigned<Halves>(), from);
    return hn::PromoteTo(Tag<float>(), hn::BitCast(Halves(), bits));
  }
  static HWY_INLINE void store(Vector<float> values, uint16_t* to) {
    const hn::RebindToUnsigned<Halves> bits;
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(Halves(), with_canonical_nans(values))), bits, to);
  }
};
#endif

// ---- Operators ----------------------------------------------------------------------------------

template <class V>
HWY_INLINE V combine_lanes(Sum, V a, V b) {
  return hn::Add(a, b);
}

template <class V>
HWY_INLINE V combine_lanes(Product, V a, V b) {
  return hn::Mul(a, b);
}

// x86 cannot multiply bytes, so this takes the low and the high byte of each 16-bit lane in turn.
HWY_INLINE Vector<uint8_t> combine_lanes(Product, Vector<uint8_t> a, Vector<uint8_t> b) {
  const Tag<uint16_t> pairs;
  const auto high_byte = hn::Set(pairs, 0xff00);
  const auto x = hn::BitCast(pairs, a);
  const auto y = hn::BitCast(pairs, b);
  const auto low = hn::AndNot(high_byte, hn::Mul(x, y));
  const auto high = hn::Mul(hn::ShiftRight<8>(x), hn::And(y, high_byte));
  return hn::BitCast(Tag<uint8_t>(), hn::Or(low, high));
}

template <class T>
HWY_INLINE ComplexVector<T> combine_lanes(Product, ComplexVector<T> a, ComplexVector<T> b) {
  const auto by_real = hn::Mul(hn::DupEven(a.parts), b.parts);
  const auto by_imaginary = hn::Mul(hn::DupOdd(a.parts), hn::Reverse2(Tag<T>(), b.parts));
  return {hn::OddEven(hn::Add(by_real, by_imaginary), hn::Sub(by_real, by_imaginary))};
}

template <class V>
HWY_INLINE V combine_lanes(Minimum, V a, V b) {
  if constexpr (std::integral<hn::TFromV<V>>) {
    return hn::Min(a, b);
  } else {
    return hn::Or(hn::IfThenElse(hn::Lt(a, b), a, b), hn::IfThenElse(hn::Lt(b, a), b, a));
  }
}

template <class V>
HWY_INLINE V combine_lanes(Maximum, V a, V b) {
  if constexpr (std::integral<hn::TFromV<V>>) {
    return hn::Max(a, b);
  } else {
    return hn::Neg(combine_lanes(Minimum{}, hn::Neg(a), hn::Neg(b)));
  }
}

template <class V>
HWY_INLINE V combine_lanes(BitAnd, V a, V b) {
  return hn::And(a, b);
}

template <class V>
HWY_INLINE V combine_lanes(BitOr, V a, V b) {
  return hn::Or(a, b);
}

template <class V>
HWY_INLINE V combine_lanes(BitXor, V a, V b) {
  return hn::Xor(a, b);
}

template <class V>
HWY_INLINE V divide_lanes(V sums, uint32_t divisor) {
  return hn::Div(sums, hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(divisor)));
}

HWY_INLINE VectorPair divide_lanes(VectorPair sums, uint32_t divisor) {
  return {divide_lanes(sums.even, divisor), divide_lanes(sums.odd, divisor)};
}

template <class Op, class V>
HWY_INLINE V combine_vectors(V a, V b) {
  if constexpr (std::same_as<V, VectorPair>) {
    return {combine_lanes(Op{}, a.even, b.even), combine_lanes(Op{}, a.odd, b.odd)};
  } else {
    return combine_lanes(Op{}, a, b);
  }
}

}  // namespace convoke::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
