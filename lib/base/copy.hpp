// Copies between ranges that do not overlap. With a size of 0, the pointers may be null.
#pragma once

#include <cstddef>

namespace convoke {

// Not inline, since g++ turns a memcpy whose size it can bound into a slow string instruction.
void copy(void* to, const void* from, size_t size);

// Writes straight to memory where the processor can, without first reading what it replaces.
void copy_past_caches(void* to, const void* from, size_t size);

}  // namespace convoke
