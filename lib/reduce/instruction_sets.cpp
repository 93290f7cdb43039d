// Compiles the kernels for each instruction set: Highway includes this file again for each.
//
// Only Highway's headers are used. Its own dispatch lives in libhwy, which in some versions spends
// milliseconds calibrating a timer whenever a process loads it.
#include "reduce/instruction_sets.hpp"

#include "reduce/table.hpp"

#if defined(__x86_64__)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#define HWY_DISABLE_PCLMUL_AES
#elif defined(__aarch64__)
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
#define HWY_COMPILE_ONLY_SCALAR
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/instruction_sets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
#include "reduce/vector_loops.hpp"
#endif

#if HWY_ONCE
namespace convoke::kernels {
namespace {

bool always() { return true; }

#if defined(__x86_64__)
// These also check that the operating system saves the registers.
bool has_sse4() {
  __builtin_cpu_init();  // in case a static initializer calls
  return __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2");
}

// Older compilers cannot ask for F16C, which every CPU with these features has.
bool has_avx2() {
  return has_sse4() && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}
#endif

constexpr auto kInstructionSets = std::to_array<InstructionSet>({
#if defined(__x86_64__)
  {"AVX-512", &kKernelTable<N_AVX3::VectorLoops>, has_avx512},
      {"AVX2", &kKernelTable<N_AVX2::VectorLoops>, has_avx2},
      {"SSE4", &kKernelTable<N_SSE4::VectorLoops>, has_sse4},
#elif defined(__aarch64__)
  {"NEON", &kKernelTable<HWY_NAMESPACE::VectorLoops>, always},
#endif
      {"scalar", &kKernelTable<ScalarLoops>, always},
});

}  // namespace

std::span<const InstructionSet> instruction_sets() { return kInstructionSets; }

}  // namespace convoke::kernels
#endif
