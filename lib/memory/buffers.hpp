// The buffers that the library allocates for its user. They belong to the process.
#pragma once

#include <cstddef>

namespace convoke {

void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer);

}  // namespace convoke
