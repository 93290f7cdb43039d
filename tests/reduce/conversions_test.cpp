// The 8- and 16-bit types, exhaustively.
#include <numeric>

#include "harness.hpp"
#include "support/catch.hpp"

using convoke::type_info;

namespace {

std::vector<uint64_t> every_16_bit_value() {
  std::vector<uint64_t> values(65536);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace

TEST_CASE("every pair of 8-bit values") {
  std::vector<uint64_t> values = every_16_bit_value();
  const Bytes low = pack(values, 1);
  for (uint64_t& value : values) value >>= 8;
  const Bytes high = pack(values, 1);
  for_each_type_and_operator([&](convoke_dtype dtype, convoke_op op) {
    if (type_info(dtype).size != 1) return;
    require_reference_result({dtype, op, {low, high}, op == CONVOKE_AVG ? 2U : 1U});
  });
}

TEST_CASE("every 16-bit float, alone, divided and with a partner") {
  const convoke_dtype dtype = GENERATE(CONVOKE_FLOAT16, CONVOKE_BFLOAT16);
  const Bytes all = pack(every_16_bit_value(), 2);
  for (const uint32_t divisor : {1, 2, 3, 1024}) {
    require_reference_result({dtype, CONVOKE_AVG, {all}, divisor});
  }
  std::mt19937_64 random(3);
  const Bytes partners = random_sources(dtype, 1, 65536, random)[0];
  for (const convoke_op op : {CONVOKE_SUM, CONVOKE_PROD, CONVOKE_MIN, CONVOKE_MAX}) {
    require_reference_result({dtype, op, {all, partners}});
  }
}

// Each value gets half the gap to the next one added, and then a nudge either way. The gap after
// the largest value leads to overflow. Ties between subnormals come from the divisions above.
TEST_CASE("every rounding tie, and its neighbours") {
  const convoke_dtype dtype =
      GENERATE(CONVOKE_FLOAT8_E4M3, CONVOKE_FLOAT8_E5M2, CONVOKE_FLOAT16, CONVOKE_BFLOAT16);
  const auto& format = reference::SmallFloat::of(dtype);
  const std::vector<double>& magnitudes = format.magnitudes();
  const auto column = [&](double sign, double value_weight, double gap_weight) {
    std::vector<uint64_t> codes(magnitudes.size() - 1);
    for (size_t i = 0; i < codes.size(); ++i) {
      const double gap = magnitudes[i + 1] - magnitudes[i];
      const double value = sign * (value_weight * magnitudes[i] + gap_weight * gap);
      codes[i] = format.encode(static_cast<float>(value));
    }
    return pack(codes, type_info(dtype).size);
  };
  // As a share of the gap: the last place of float32, or about the least that 8 bits can hold.
  const double small = dtype == CONVOKE_FLOAT16    ? 0x1p-13
                       : dtype == CONVOKE_BFLOAT16 ? 0x1p-16
                                                   : 0x1p-6;
  for (const double sign : {1, -1}) {
    const Bytes values = column(sign, 1, 0);
    const Bytes half_gaps = column(sign, 0, 0.5);
    for (const double nudge : {-small, 0.0, small}) {
      require_reference_result({dtype, CONVOKE_SUM, {values, half_gaps, column(sign, 0, nudge)}});
    }
  }
}
