// Lets one rank's kernels reach another's device memory: by CUDA IPC between processes, and by peer
// access within one.
#pragma once

#include "memory/cuda/driver_thread.hpp"
#include "memory/device.hpp"

namespace convoke::cuda {

// These call the driver, in the given context, which must be current.
MemoryHandle export_memory(Context context, std::span<std::byte> allocation);
std::shared_ptr<ImportedMemory> import_memory(Context context, const MemoryHandle& handle,
                                              DriverThread& closer);

// The driver's answer when the memory was exported.
Result export_result(const MemoryHandle& handle);

}  // namespace convoke::cuda
