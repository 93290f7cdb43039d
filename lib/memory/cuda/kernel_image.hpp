#pragma once

namespace convoke::cuda {

// The fat binary of kernels.cu.
struct KernelImage {
  const void* data = nullptr;  // null in a build without nvcc
  int toolkit_version = 0;
};

KernelImage kernel_image();

}  // namespace convoke::cuda
