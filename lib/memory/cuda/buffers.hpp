// The pinned, device and managed buffers that the library allocates for its user.
#pragma once

#include <cstddef>

#include "convoke.h"

namespace convoke::cuda {

// Zeroed, and in the thread's current context.
void* allocate_buffer(convoke_memory memory, size_t bytes);

// False if it is not one of these.
bool free_buffer(void* buffer);

}  // namespace convoke::cuda
