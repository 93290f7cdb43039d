// Copies between ranges that do not overlap. With a size of 0, the pointers may be null.
#pragma once

#include <cstddef>
#include <cstdint>

namespace convoke {

// Not inline, since g++ turns a memcpy whose size it can bound into a slow string instruction.
void copy(void* to, const void* from, size_t size);

// As `copy`, in pieces so short that memcpy never uses a string instruction.
void copy_in_pieces(std::byte* to, const std::byte* from, size_t size);

// As `copy`, with non-temporal stores where the processor has them, which bypass its caches.
void copy_past_caches(void* to, const void* from, size_t size);

// Starts to fetch the first line of each page. The processor's own prefetcher stops at the end of a
// page, and would then wait for the next one's address to be translated.
inline void warm_pages(const std::byte* data, size_t size) {
  constexpr size_t kSmallestPage = 4096;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % kSmallestPage;
  for (size_t at = lead; at < size; at += kSmallestPage) __builtin_prefetch(data + at, 0, 1);
}

}  // namespace convoke
