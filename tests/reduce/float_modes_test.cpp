// The caller's floating-point modes neither change a result nor are changed by it.
#include <cfenv>

#include "harness.hpp"
#include "support/catch.hpp"

namespace {

#if defined(__x86_64__)
uint64_t control_bits() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
void flush_subnormals() { __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); }  // FTZ, DAZ
#elif defined(__aarch64__)
uint64_t control_bits() {
  uint64_t fpcr = 0;
  asm volatile("mrs %0, fpcr" : "=r"(fpcr));
  return fpcr;
}
// Also asks for the alternative half-precision format.
void flush_subnormals() { asm volatile("msr fpcr, %0" : : "r"(control_bits() | 0x508'0000)); }
#else
uint64_t control_bits() { return std::fegetround(); }
void flush_subnormals() {}  // there is no portable way
#endif

struct Mode {
  const char* name;
  void (*enter)();
};

constexpr auto kModes = std::to_array<Mode>({
    {"default", [] {}},
    {"upward", [] { std::fesetround(FE_UPWARD); }},
    {"downward", [] { std::fesetround(FE_DOWNWARD); }},
    {"toward zero", [] { std::fesetround(FE_TOWARDZERO); }},
    {"flushing", flush_subnormals},
#ifdef __GLIBC__
    {"trapping", [] { feenableexcept(FE_ALL_EXCEPT); }},
#endif
});

template <class Compute>
Bytes compute_in(const Mode& mode, Compute compute) {
  std::feclearexcept(FE_ALL_EXCEPT);
  mode.enter();
  const uint64_t before = control_bits();
  Bytes result = compute();
  const uint64_t after = control_bits();
  std::fesetenv(FE_DFL_ENV);
  REQUIRE(after == before);
  return result;
}

// Starts with special values that meet themselves, so that subnormals add up.
std::vector<Bytes> sensitive_sources(convoke_dtype dtype, size_t sources, std::mt19937_64& random) {
  const Bytes specials = pack(special_values(dtype), component_size(dtype));
  std::vector<Bytes> buffers = random_sources(dtype, sources, 200, random);
  for (Bytes& buffer : buffers) buffer.insert(buffer.begin(), specials.begin(), specials.end());
  return buffers;
}

}  // namespace

TEST_CASE("reductions ignore the caller's floating-point modes") {
  std::mt19937_64 random(7);
  for_each_type_and_operator([&](convoke_dtype dtype, convoke_op op) {
    // The divisor itself must be rounded to become a float32.
    const Problem problem{dtype, op, sensitive_sources(dtype, 2, random),
                          op == CONVOKE_AVG ? 0x100'0001U : 1U};
    const Bytes expected = problem.reference_result();
    for (const Mode& mode : kModes) {
      CAPTURE(mode.name);
      for (const InstructionSet& set : supported_sets()) {
        require_same(problem, set, compute_in(mode, [&] { return problem.result(set); }), expected);
      }
    }
  });
}

TEST_CASE("scaling ignores the caller's floating-point modes") {
  std::mt19937_64 random(8);
  for (const convoke_dtype dtype : all_types()) {
    if (dtype == CONVOKE_BOOL) continue;
    const Bytes in = sensitive_sources(dtype, 1, random)[0];
    const Bytes factors(in.size(), 0x3f);  // an ordinary number in every type
    const Problem problem{dtype, CONVOKE_PROD, {in, factors}};
    const Bytes expected = problem.reference_result();
    for (const Mode& mode : kModes) {
      CAPTURE(mode.name);
      for (const InstructionSet& set : supported_sets()) {
        const Bytes actual = compute_in(mode, [&] {
          Bytes out(in.size());
          (*set.kernels)[dtype].scale(out.data(), in.data(), factors.data(), problem.count());
          return out;
        });
        require_same(problem, set, actual, expected);
      }
    }
  }
}
