#include "bench/pattern.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace convoke::tool {
namespace {

constexpr size_t kPeriod = 1021;  // a prime, so that a misplaced block does not line up

uint64_t scramble(uint64_t bits) {
  for (int round = 0; round < 2; ++round) {
    bits = (bits + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 32;
  }
  return bits;
}

// The type holds every whole number from 0 to this one.
int64_t exact_limit(convoke_dtype dtype) {
  switch (dtype) {
    case CONVOKE_BOOL:
      return 1;
    case CONVOKE_FLOAT8_E5M2:
      return 8;
    case CONVOKE_FLOAT8_E4M3:
      return 16;
    case CONVOKE_INT8:
    case CONVOKE_UINT8:
      return 127;
    case CONVOKE_BFLOAT16:
      return 256;
    default:
      return convoke_dtype_size(dtype) == 2 ? 2048 : 1 << 24;
  }
}

// On bool, these are the same operators.
convoke_op as_bitwise(convoke_op op) {
  if (op == CONVOKE_SUM || op == CONVOKE_MAX) return CONVOKE_BOR;
  return op == CONVOKE_PROD || op == CONVOKE_MIN ? CONVOKE_BAND : op;
}

int64_t combine(convoke_op op, int64_t left, int64_t right) {
  switch (op) {
    case CONVOKE_PROD:
      return left * right;
    case CONVOKE_MIN:
      return std::min(left, right);
    case CONVOKE_MAX:
      return std::max(left, right);
    case CONVOKE_BAND:
      return left & right;
    case CONVOKE_BOR:
      return left | right;
    case CONVOKE_BXOR:
      return left ^ right;
    default:
      return left + right;
  }
}

// The bits of the nearest small float to a value that is not negative and does not overflow.
uint64_t narrow(float value, int exponent_bits, int fraction_bits) {
  const int least_exponent = 2 - (1 << (exponent_bits - 1));
  const int exponent = std::max(std::ilogb(value), least_exponent);
  const auto significand = std::lrint(std::ldexp(value, fraction_bits - exponent));
  return (static_cast<uint64_t>(exponent - least_exponent) << fraction_bits) + significand;
}

void encode(convoke_dtype dtype, double real, double imaginary, std::byte* element) {
  const auto put = [&](auto bits) { std::memcpy(element, &bits, convoke_dtype_size(dtype)); };
  const auto single = static_cast<float>(real);
  switch (dtype) {
    case CONVOKE_FLOAT8_E4M3:
      return put(narrow(single, 4, 3));
    case CONVOKE_FLOAT8_E5M2:
      return put(narrow(single, 5, 2));
    case CONVOKE_FLOAT16:
      return put(narrow(single, 5, 10));
    case CONVOKE_BFLOAT16:
      return put(narrow(single, 8, 7));
    case CONVOKE_FLOAT32:
    case CONVOKE_COMPLEX64:
      return put(std::array{single, static_cast<float>(imaginary)});
    case CONVOKE_FLOAT64:
    case CONVOKE_COMPLEX128:
      return put(std::array{real, imaginary});
    default:
      return put(static_cast<uint64_t>(real));
  }
}

}  // namespace

void Pattern::fill(std::span<std::byte> buffer) const {
  for (size_t at = 0; at < buffer.size(); at += period_.size()) {
    std::memcpy(&buffer[at], period_.data(), std::min(period_.size(), buffer.size() - at));
  }
}

size_t Pattern::count_wrong(std::span<const std::byte> buffer, size_t first) const {
  size_t wrong = 0;
  for (size_t phase = first % kPeriod * element_size_; !buffer.empty(); phase = 0) {
    const size_t length = std::min(period_.size() - phase, buffer.size());
    if (std::memcmp(buffer.data(), &period_[phase], length) != 0) {
      for (size_t at = 0; at < length; at += element_size_) {
        wrong += std::memcmp(&buffer[at], &period_[phase + at], element_size_) != 0;
      }
    }
    buffer = buffer.subspan(length);
  }
  return wrong;
}

Patterns::Patterns(convoke_dtype dtype, convoke_op op, int ranks)
    : dtype_(dtype), op_(dtype == CONVOKE_BOOL ? as_bitwise(op) : op), ranks_(ranks) {
  const int64_t limit = exact_limit(dtype);
  highest_ = std::min<int64_t>(limit, 127);
  contributors_ = ranks;
  if (op_ == CONVOKE_SUM || op_ == CONVOKE_AVG) {
    lowest_ = 1;
    highest_ = std::min<int64_t>(std::max<int64_t>(limit / ranks, 2), highest_);
    contributors_ = limit / highest_;
  } else if (op_ == CONVOKE_PROD) {
    lowest_ = neutral_ = 1;
    highest_ = 2;
    contributors_ = 6;
  } else if (op_ == CONVOKE_BAND || op_ == CONVOKE_BOR) {
    contributors_ = 2;  // more would make nearly every bit the same
    neutral_ = op_ == CONVOKE_BAND ? highest_ : 0;
  }
}

int64_t Patterns::value(int rank, size_t index) const {
  const auto turn = static_cast<int64_t>((rank + scramble(index)) % ranks_);
  if (turn >= contributors_) return neutral_;
  return lowest_ +
         static_cast<int64_t>(scramble(rank * kPeriod + index) % (highest_ - lowest_ + 1));
}

Pattern Patterns::reduced(int begin, int end) const {
  const size_t element_size = convoke_dtype_size(dtype_);
  std::vector<std::byte> period(kPeriod * element_size);
  for (size_t index = 0; index < kPeriod; ++index) {
    int64_t total = value(begin, index);
    for (int rank = begin + 1; rank < end; ++rank) total = combine(op_, total, value(rank, index));
    const double real = static_cast<double>(total) / (op_ == CONVOKE_AVG ? end - begin : 1);
    encode(dtype_, real, op_ == CONVOKE_PROD ? 0 : 2 * real, &period[index * element_size]);
  }
  return {std::move(period), element_size};
}

}  // namespace convoke::tool
