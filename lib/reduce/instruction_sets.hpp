// The kernels of each instruction set, for dispatch and for tests.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "base/types.hpp"
#include "reduce/kernels.hpp"

namespace convoke::kernels {

struct TypeKernels {
  std::array<ReduceKernel, kOperatorNames.size()> reduce{};  // indexed by convoke_op
  ScaleKernel scale = nullptr;
};

// Indexed by convoke_dtype.
using KernelTable = std::array<TypeKernels, kTypes.size()>;

struct InstructionSet {
  std::string_view name;
  const KernelTable* kernels;
  bool (*is_supported)();
};

// Those compiled in, best first. The last one runs on any CPU.
std::span<const InstructionSet> instruction_sets();

}  // namespace convoke::kernels
