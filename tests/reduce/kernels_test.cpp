// Every type and operator against the reference, and results that can be checked by eye.
#include "reduce/kernels.hpp"

#include <cmath>

#include "harness.hpp"
#include "support/catch.hpp"

using convoke::find_reduce_kernel;
using convoke::find_scale_kernel;

namespace {

constexpr size_t kLongEnoughForEveryLoop = 395;

template <class T>
void require_result(convoke_dtype dtype, convoke_op op, const std::vector<T>& inputs, T expected,
                    uint32_t divisor = 1) {
  const auto repeated = [](T value) {
    return reference::to_bytes(std::vector<T>(kLongEnoughForEveryLoop, value));
  };
  Problem problem{dtype, op, {}, divisor};
  for (const T& input : inputs) problem.sources.push_back(repeated(input));
  require_on_every_set(problem, repeated(expected));
}

}  // namespace

TEST_CASE("a kernel exists exactly where the type has the operator") {
  const InstructionSet best = supported_sets().front();
  CHECK(convoke::simd_target() == best.name);
  for (const convoke_dtype dtype : all_types()) {
    for (convoke_op op = -1; op <= CONVOKE_BXOR + 1; ++op) {
      CAPTURE(dtype, op);
      const bool exists = convoke::is_built_in(op) && reference::has_operator(dtype, op);
      CHECK((find_reduce_kernel(dtype, op) != nullptr) == exists);
      if (exists) CHECK((find_reduce_kernel(dtype, op) == (*best.kernels)[dtype].reduce[op]));
    }
    CHECK((find_scale_kernel(dtype) == nullptr) == (dtype == CONVOKE_BOOL));
  }
  for (const int unknown : {0, CONVOKE_COMPLEX128 + 1, 0x7fffffff}) {
    CHECK_FALSE(find_reduce_kernel(static_cast<convoke_dtype>(unknown), CONVOKE_SUM));
    CHECK_FALSE(find_scale_kernel(static_cast<convoke_dtype>(unknown)));
  }
}

TEST_CASE("any number of sources folds from the left") {
  std::mt19937_64 random(1);
  for_each_type_and_operator([&](convoke_dtype dtype, convoke_op op) {
    for (const uint32_t sources : {1, 2, 3, 4, 5, 6, 7, 8, 9, 67}) {
      require_reference_result({dtype, op,
                                random_sources(dtype, sources, kLongEnoughForEveryLoop, random),
                                op == CONVOKE_AVG ? sources : 1});
    }
  });
}

TEST_CASE("special values, alone and in every pair") {
  for_each_type_and_operator([](convoke_dtype dtype, convoke_op op) {
    const std::vector<uint64_t> specials = special_values(dtype);
    std::vector<uint64_t> left;
    std::vector<uint64_t> right;
    for (const uint64_t special : specials) {
      left.insert(left.end(), specials.size(), special);
      right.insert(right.end(), specials.begin(), specials.end());
    }
    const Bytes a = pack(left, component_size(dtype));
    const Bytes b = pack(right, component_size(dtype));
    require_reference_result({dtype, op, {b}});
    require_reference_result({dtype, op, {a, b}});
    require_reference_result({dtype, op, {b, a, b}});
  });
}

TEST_CASE("an average takes any divisor, even one that does not fit the type") {
  std::mt19937_64 random(2);
  for (const convoke_dtype dtype : all_types()) {
    if (dtype == CONVOKE_BOOL) continue;
    for (const uint32_t divisor : {2U, 3U, 127U, 128U, 255U, 256U, 257U, 32768U, 65536U, 65537U,
                                   0x100'0001U, 0x8000'0000U, 0xffff'ffffU}) {
      for (const size_t sources : {1, 2}) {
        require_reference_result(
            {dtype, CONVOKE_AVG, random_sources(dtype, sources, 131, random), divisor});
      }
    }
  }
}

TEST_CASE("integers wrap, and averages truncate") {
  require_result<int8_t>(CONVOKE_INT8, CONVOKE_SUM, {127, 1}, -128);
  require_result<uint16_t>(CONVOKE_UINT16, CONVOKE_PROD, {65535, 65535}, 1);
  require_result<int32_t>(CONVOKE_INT32, CONVOKE_AVG, {-3, -4}, -3, 2);
  require_result<int8_t>(CONVOKE_INT8, CONVOKE_AVG, {100, 100}, -28, 2);
  require_result<int8_t>(CONVOKE_INT8, CONVOKE_AVG, {-128}, -1, 128);
  require_result<uint8_t>(CONVOKE_UINT8, CONVOKE_AVG, {255}, 0, 257);
}

TEST_CASE("any non-zero bool is true") {
  require_result<uint8_t>(CONVOKE_BOOL, CONVOKE_SUM, {0x80}, 1);
  require_result<uint8_t>(CONVOKE_BOOL, CONVOKE_BAND, {2, 4}, 1);
  require_result<uint8_t>(CONVOKE_BOOL, CONVOKE_BXOR, {2, 4}, 0);
}

TEST_CASE("NaN is canonical, and -0 is below +0") {
  require_result<uint32_t>(CONVOKE_FLOAT32, CONVOKE_SUM, {0xff80'0001}, 0x7fc0'0000);
  require_result<uint32_t>(CONVOKE_FLOAT32, CONVOKE_SUM, {0x7f80'0000, 0xff80'0000}, 0x7fc0'0000);
  require_result<float>(CONVOKE_FLOAT32, CONVOKE_MAX, {1, NAN, 2}, NAN);
  require_result<float>(CONVOKE_FLOAT32, CONVOKE_MIN, {0.0F, -0.0F, 0.0F}, -0.0F);
  require_result<double>(CONVOKE_FLOAT64, CONVOKE_MAX, {-0.0, 0.0, -0.0}, 0.0);
}

TEST_CASE("small floats are narrowed once, to nearest even") {
  // 256 + 1 is a tie that rounds down, but 256 + 1 + 1 is exact.
  require_result<uint16_t>(CONVOKE_BFLOAT16, CONVOKE_SUM, {0x4380, 0x3f80}, 0x4380);
  require_result<uint16_t>(CONVOKE_BFLOAT16, CONVOKE_SUM, {0x4380, 0x3f80, 0x3f80}, 0x4381);
  // Twice 65504 overflows, but their average does not.
  require_result<uint16_t>(CONVOKE_FLOAT16, CONVOKE_SUM, {0x7bff, 0x7bff}, 0x7c00);
  require_result<uint16_t>(CONVOKE_FLOAT16, CONVOKE_AVG, {0x7bff, 0x7bff}, 0x7bff, 2);
  // -448 - 16 is a tie that stays finite, and -448 - 18 overflows to the positive NaN.
  require_result<uint8_t>(CONVOKE_FLOAT8_E4M3, CONVOKE_SUM, {0xfe, 0xd8}, 0xfe);
  require_result<uint8_t>(CONVOKE_FLOAT8_E4M3, CONVOKE_SUM, {0xfe, 0xd9}, 0x7f);
}

TEST_CASE("a complex product is not fused") {
  // Fused, the real part would be the rounding error of x * x.
  const float x = 1 + 0x1p-12F;
  require_result<std::array<float, 2>>(CONVOKE_COMPLEX64, CONVOKE_PROD, {{x, x}, {x, x}},
                                       {0, 2 + 0x1p-10F});
}
