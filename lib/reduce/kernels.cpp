#include "reduce/kernels.hpp"

#include <algorithm>

#include "reduce/instruction_sets.hpp"

namespace convoke {
namespace {

using kernels::InstructionSet;

[[gnu::cold, gnu::noinline]] InstructionSet find_best_instruction_set() {
  return *std::ranges::find_if(kernels::instruction_sets(),
                               [](const InstructionSet& set) { return set.is_supported(); });
}

const InstructionSet& best_instruction_set() {
  static const InstructionSet best = find_best_instruction_set();
  return best;
}

// An unknown type has none.
const kernels::TypeKernels& kernels_of(uint32_t dtype) {
  const kernels::KernelTable& table = *best_instruction_set().kernels;
  return table[dtype < table.size() ? dtype : 0];
}

}  // namespace

ReduceKernel find_reduce_kernel(convoke_dtype dtype, convoke_op op) {
  return is_built_in(op) ? kernels_of(dtype).reduce[op] : nullptr;
}

ScaleKernel find_scale_kernel(convoke_dtype dtype) { return kernels_of(dtype).scale; }

std::string_view simd_target() { return best_instruction_set().name; }

}  // namespace convoke
