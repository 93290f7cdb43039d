#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace convoke::test {
namespace {

template <class Real>
struct Complex {
  Real real;
  Real imaginary;
};

template <class T>
T canonical(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <class Real>
Complex<Real> canonical(Complex<Real> value) {
  return {canonical(value.real), canonical(value.imaginary)};
}

// A format says how an element is Stored, and as what Value it is combined.
template <class T>
struct Plain {
  using Stored = T;
  using Value = T;
  static Value widen(Stored stored) { return stored; }
  static Stored narrow(Value value) { return canonical(value); }
};

struct Boolean {
  using Stored = uint8_t;
  using Value = bool;
  static Value widen(Stored stored) { return stored != 0; }
  static Stored narrow(Value value) { return value ? 1 : 0; }
};

// kOverflow is the first code past the finite numbers: infinity, or NaN in a type that has none.
template <class Bits, int kFractionBits, int kLeastExponent, Bits kOverflow, Bits kNan>
struct SmallFloat {
  using Stored = Bits;
  using Value = float;
  static constexpr int kSign = 1 << (8 * sizeof(Bits) - 1);

  static Value widen(Stored stored) {
    const int code = stored & (kSign - 1);
    if (code >= std::min<int>(kOverflow + 1, kNan)) return NAN;
    const int binade = std::max((code >> kFractionBits) - 1, 0);
    const auto units = static_cast<float>(code - (binade << kFractionBits));
    const float magnitude =
        code == kOverflow ? INFINITY : std::ldexp(units, binade + kLeastExponent - kFractionBits);
    return (stored & kSign) != 0 ? -magnitude : magnitude;
  }

  static Stored narrow(Value value) {
    if (std::isnan(value)) return kNan;
    int code = kOverflow;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), kLeastExponent);
      const float units = std::nearbyint(std::ldexp(std::fabs(value), kFractionBits - exponent));
      code = std::min(code, ((exponent - kLeastExponent) << kFractionBits) + int(units));
    }
    return code != kNan && std::signbit(value) ? code | kSign : code;
  }
};

template <class Visitor>
Bytes with_format(convoke_dtype dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case CONVOKE_INT8: return visit(Plain<int8_t>());
    case CONVOKE_INT16: return visit(Plain<int16_t>());
    case CONVOKE_INT32: return visit(Plain<int32_t>());
    case CONVOKE_INT64: return visit(Plain<int64_t>());
    case CONVOKE_UINT8: return visit(Plain<uint8_t>());
    case CONVOKE_UINT16: return visit(Plain<uint16_t>());
    case CONVOKE_UINT32: return visit(Plain<uint32_t>());
    case CONVOKE_UINT64: return visit(Plain<uint64_t>());
    case CONVOKE_BOOL: return visit(Boolean());
    case CONVOKE_FLOAT8_E4M3: return visit(SmallFloat<uint8_t, 3, -6, 0x7f, 0x7f>());
    case CONVOKE_FLOAT8_E5M2: return visit(SmallFloat<uint8_t, 2, -14, 0x7c, 0x7e>());
    case CONVOKE_FLOAT16: return visit(SmallFloat<uint16_t, 10, -14, 0x7c00, 0x7e00>());
    case CONVOKE_BFLOAT16: return visit(SmallFloat<uint16_t, 7, -126, 0x7f80, 0x7fc0>());
    case CONVOKE_FLOAT32: return visit(Plain<float>());
    case CONVOKE_FLOAT64: return visit(Plain<double>());
    case CONVOKE_COMPLEX64: return visit(Plain<Complex<float>>());
    case CONVOKE_COMPLEX128: return visit(Plain<Complex<double>>());
    default: throw std::invalid_argument("no such type");
  }
  // clang-format on
}

// On bool, converting the sum back makes it an OR.
template <std::integral T>
T combine(convoke_op op, T a, T b) {
  if (op == CONVOKE_MIN) return std::min(a, b);
  if (op == CONVOKE_MAX) return std::max(a, b);
  if (op == CONVOKE_BAND) return T(a & b);
  if (op == CONVOKE_BOR) return T(a | b);
  if (op == CONVOKE_BXOR) return T(a ^ b);
  const uint64_t wrapped =
      op == CONVOKE_PROD ? uint64_t(a) * uint64_t(b) : uint64_t(a) + uint64_t(b);
  return T(wrapped);
}

template <std::floating_point T>
T combine(convoke_op op, T a, T b) {
  if (op == CONVOKE_PROD) return a * b;
  if (op == CONVOKE_SUM || op == CONVOKE_AVG || std::isnan(a) || std::isnan(b)) return a + b;
  const bool a_is_lower = a == b ? std::signbit(a) : a < b;
  return a_is_lower == (op == CONVOKE_MIN) ? a : b;
}

template <class Real>
Complex<Real> combine(convoke_op op, Complex<Real> a, Complex<Real> b) {
  if (op != CONVOKE_PROD) return {a.real + b.real, a.imaginary + b.imaginary};
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

template <class T>
T divide(T value, int divisor) {
  return T(value / divisor);
}

template <class Real>
Complex<Real> divide(Complex<Real> value, int divisor) {
  return {divide(value.real, divisor), divide(value.imaginary, divisor)};
}

// Makes the elements from their values, which value_at(index, format) gives.
Bytes generate(convoke_dtype dtype, size_t count, auto value_at) {
  return with_format(dtype, [&]<class Format>(Format format) {
    Bytes elements(count * sizeof(typename Format::Stored));
    for (size_t index = 0; index < count; ++index) {
      const typename Format::Stored stored = Format::narrow(value_at(index, format));
      std::memcpy(&elements[index * sizeof stored], &stored, sizeof stored);
    }
    return elements;
  });
}

template <class Format>
typename Format::Value value_of(double real, double imaginary, Format) {
  using Value = typename Format::Value;
  if constexpr (std::integral<Value>) {
    return Value(int(real));
  } else if constexpr (std::floating_point<Value>) {
    return Value(real);
  } else {
    return {decltype(Value::real)(real), decltype(Value::real)(imaginary)};
  }
}

bool is_floating(convoke_dtype dtype) { return dtype >= CONVOKE_FLOAT8_E4M3; }
bool is_complex(convoke_dtype dtype) { return dtype >= CONVOKE_COMPLEX64; }

}  // namespace

std::vector<int> Random::permutation(int count) {
  std::vector<int> order;
  for (int next = 0; next < count; ++next) order.insert(order.begin() + below(next + 1), next);
  return order;
}

Bytes Random::bytes(size_t count) {
  Bytes result(count);
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    const uint64_t word = bits();
    std::memcpy(&result[at], &word, std::min(sizeof word, count - at));
  }
  return result;
}

std::vector<convoke_dtype> all_types() {
  std::vector<convoke_dtype> types;
  for (int type = CONVOKE_INT8; type <= CONVOKE_COMPLEX128; ++type) {
    types.push_back(static_cast<convoke_dtype>(type));
  }
  return types;
}

std::vector<convoke_op> all_operators() {
  return {CONVOKE_SUM, CONVOKE_PROD, CONVOKE_MIN, CONVOKE_MAX,
          CONVOKE_AVG, CONVOKE_BAND, CONVOKE_BOR, CONVOKE_BXOR};
}

bool has_operator(convoke_dtype dtype, convoke_op op) {
  if (op == CONVOKE_MIN || op == CONVOKE_MAX) return !is_complex(dtype);
  if (op == CONVOKE_AVG) return dtype != CONVOKE_BOOL;
  return op == CONVOKE_SUM || op == CONVOKE_PROD || !is_floating(dtype);
}

Bytes orderless_elements(Random& random, convoke_dtype dtype, convoke_op op, size_t count) {
  if (!is_floating(dtype) || op == CONVOKE_MIN || op == CONVOKE_MAX) {
    Bytes elements = random.bytes(count * convoke_dtype_size(dtype));
    if (dtype == CONVOKE_BOOL) {
      for (uint8_t& element : elements) element *= random.below(2);
    }
    return elements;
  }
  // No product of these complex factors has a part that is zero, whose sign would show the order.
  static constexpr Complex<double> kComplexFactors[] = {{2, 1}, {-2, -1}, {3, 2}, {-2, 3}};
  static constexpr Complex<double> kRealFactors[] = {{1}, {-1}, {2}, {0.5}};
  static constexpr Complex<double> kTerms[] = {{1, 0}, {-1, 1}, {0, -1}, {1, 1}};
  const auto& factors = is_complex(dtype) ? kComplexFactors : kRealFactors;
  return generate(dtype, count, [&](size_t, auto format) {
    const auto [real, imaginary] = random.pick(op == CONVOKE_PROD ? factors : kTerms);
    return value_of(real, imaginary, format);
  });
}

Bytes rounding_elements(Random& random, convoke_dtype dtype, size_t count) {
  if (!is_floating(dtype)) return orderless_elements(random, dtype, CONVOKE_SUM, count);
  const auto number = [&] { return double(int64_t(random.bits())) / 0x1p61; };
  Bytes elements = generate(dtype, count, [&](size_t, auto format) {
    const double real = number();
    return value_of(real, number(), format);
  });
  for (size_t wild = 0; wild < count / 16; ++wild) {
    const size_t width = convoke_dtype_size(dtype);
    std::ranges::copy(random.bytes(width), &elements[random.below(count) * width]);
  }
  return elements;
}

Bytes element_of(convoke_dtype dtype, int number) {
  return generate(dtype, 1, [&](size_t, auto format) { return value_of(number, 0, format); });
}

Bytes left_fold(convoke_dtype dtype, convoke_op op, const std::vector<Bytes>& inputs) {
  const size_t count = inputs[0].size() / convoke_dtype_size(dtype);
  return generate(dtype, count, [&]<class Format>(size_t index, Format) {
    const auto load = [&](const Bytes& input) {
      typename Format::Stored stored;
      std::memcpy(&stored, &input[index * sizeof stored], sizeof stored);
      return Format::widen(stored);
    };
    auto result = load(inputs[0]);
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      result = combine(op, result, load(inputs[rank]));
    }
    return op == CONVOKE_AVG ? divide(result, static_cast<int>(inputs.size())) : result;
  });
}

}  // namespace convoke::test
