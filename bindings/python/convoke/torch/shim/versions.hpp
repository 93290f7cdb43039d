// What differs between the supported versions of PyTorch.
#pragma once

#include <torch/csrc/api/include/torch/version.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#define CONVOKE_TORCH_SINCE(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major)*100 + (minor))

namespace convoke::pytorch {

#if CONVOKE_TORCH_SINCE(2, 13)
using PreMulSumFactor = c10d::PreMulSumSupplement;
#else
using PreMulSumFactor = c10d::NCCLPreMulSumSupplement;
#endif

template <class Stream>
constexpr bool kTellsItsHandle = requires(Stream stream) {
  stream.native_handle();
};

// The driver's own handle, which PyTorch exposes from 2.11 on. With older versions, every device's
// tensors are copied through host memory.
template <class Stream>
void* native_handle(const Stream& stream) {
  if constexpr (kTellsItsHandle<Stream>) return stream.native_handle();
  return nullptr;
}

}  // namespace convoke::pytorch
