// Element-wise reductions, vectorised for the best instruction set that this CPU has. Their bits
// are the same on every one, whatever floating-point modes the caller has set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "convoke.h"

namespace convoke {

// out[i] = ((sources[0][i] op sources[1][i]) op ...) / divisor, in one pass. There is at least one
// source, and `out` is either disjoint from a source or equal to it. Small floats are folded and
// divided in float32, and narrowed once. Only sums take a divisor other than 1.
using ReduceKernel = void (*)(void* out, std::span<const void* const> sources, size_t count,
                              uint32_t divisor);

// out[i] = in[i] * factor[0], as CONVOKE_PROD computes it.
using ScaleKernel = void (*)(void* out, const void* in, const void* factor, size_t count);

// Null if the type lacks the built-in operator. CONVOKE_AVG gives the sum's kernel. Both look-ups
// are cheap enough to make in every call.
ReduceKernel find_reduce_kernel(convoke_dtype dtype, convoke_op op);

// Null for bool.
ScaleKernel find_scale_kernel(convoke_dtype dtype);

// The instruction set in use, such as "AVX2".
std::string_view simd_target();

}  // namespace convoke
