#pragma once

namespace convoke::os {

// Whether this process has loaded a CUDA driver, or its machine runs one. It loads nothing.
bool may_have_cuda_driver();

}  // namespace convoke::os
