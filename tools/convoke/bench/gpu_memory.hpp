// What `convoke bench --memory cuda` needs of a GPU.
#pragma once

#include <cstddef>
#include <memory>

#include "convoke.h"

namespace convoke::tool {

// The ranks of a host take its GPUs in turn. The driver must have been started.
void choose_gpu(convoke_comm* comm);

using GpuBuffer = std::unique_ptr<std::byte, decltype(&convoke_buffer_free)>;

// Zeroed.
GpuBuffer allocate_on_gpu(size_t bytes);

// In either direction. It has ended on return.
void copy_with_gpu(std::byte* to, const std::byte* from, size_t bytes);

}  // namespace convoke::tool
