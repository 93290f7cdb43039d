// Copies between ranges that do not overlap. With a size of 0, the pointers may be null.
#pragma once

#include <cstddef>
#include <cstring>

namespace convoke {

// Up to this, glibc's memcpy never uses a string instruction.
inline constexpr size_t kShortCopy = 2048;

void copy_long(void* to, const void* from, size_t size);

inline void copy(void* to, const void* from, size_t size) {
  if (size > kShortCopy) return copy_long(to, from, size);
  if (size > 0) std::memcpy(to, from, size);
}

// Writes straight to memory where the processor can, without first reading what it replaces.
void copy_past_caches(void* to, const void* from, size_t size);

}  // namespace convoke
