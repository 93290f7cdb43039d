// Copies between ranges that do not overlap. With a size of 0, the pointers may be null.
#pragma once

#include <cstddef>
#include <cstring>

namespace convoke {

inline void copy(void* to, const void* from, size_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

// Writes straight to memory where the processor can, without first reading what it replaces.
void copy_past_caches(void* to, const void* from, size_t size);

}  // namespace convoke
