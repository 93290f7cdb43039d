// Tells host, pinned, device and managed memory apart.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "convoke.h"
#include "memory/cuda/api.hpp"
#include "os/library_watch.hpp"

namespace convoke {

inline constinit os::LibraryWatch cuda_watch("libcuda.so");

// False only if all memory is the host's. It is cheap enough to ask in every call.
inline bool may_have_gpu_memory() { return cuda_watch.may_be_loaded(); }

struct MemoryPlace {
  // Managed memory counts, since the GPU reaches it best.
  bool is_on_gpu() const {
    return memory == CONVOKE_MEMORY_DEVICE || memory == CONVOKE_MEMORY_MANAGED;
  }

  convoke_memory memory = CONVOKE_MEMORY_HOST;
  bool cuda_is_running = false;

  // These are for memory on a GPU.
  std::span<std::byte> allocation;
  int ordinal = 0;
  cuda::Context context = nullptr;  // null if it belongs to no one context, as a pool's does
};

MemoryPlace locate(const void* address);

// Refuses the buffer called `name` if it has been freed, or runs past its allocation.
MemoryPlace locate(std::string_view name, std::span<const std::byte> buffer);

}  // namespace convoke
