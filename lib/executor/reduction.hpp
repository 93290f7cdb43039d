#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/aligned_buffer.hpp"
#include "reduce/kernels.hpp"

namespace convoke {

// How one call combines its elements: with a kernel, or with the user's callback.
struct Reduction {
  // `out` is either disjoint from a source or equal to it.
  void apply(std::byte* out, std::span<const void* const> sources, size_t bytes, bool is_final,
             AlignedBuffer& workspace) const {
    if (bytes == 0) return;
    if (kernel == nullptr) return apply_callback(out, sources, bytes, workspace);
    kernel(out, sources, elements_in(bytes), is_final ? divisor : 1);
  }

  void scale(std::byte* out, const void* in, size_t bytes) const {
    if (bytes > 0) scale_kernel(out, in, factor.data(), elements_in(bytes));
  }

  size_t elements_in(size_t bytes) const { return bytes >> element_size_log2; }

  void apply_callback(std::byte* out, std::span<const void* const> sources, size_t bytes,
                      AlignedBuffer& workspace) const;

  convoke_dtype dtype = CONVOKE_UINT8;
  int element_size_log2 = 0;
  uint32_t divisor = 1;
  convoke_op op = CONVOKE_SUM;  // which kernel it is
  ReduceKernel kernel = nullptr;
  convoke_reduce_fn callback = nullptr;
  void* context = nullptr;
  ScaleKernel scale_kernel = nullptr;  // set in a pre-scaled sum
  alignas(8) std::array<std::byte, 16> factor = {};
  const std::byte* factor_on_gpu = nullptr;  // if set, each call copies it to `factor`
};

}  // namespace convoke
