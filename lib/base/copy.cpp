#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>

#include "base/aligned_buffer.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace convoke {

#if defined(__x86_64__)

void copy_past_caches(void* to, const void* from, size_t size) {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  size_t at = std::min(size, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  copy(out, in, at);
  for (; at + kCacheLine <= size; at += kCacheLine) {
    for (size_t part = at; part < at + kCacheLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + part)));
    }
  }
  copy(out + at, in + at, size - at);
  _mm_sfence();  // nothing else orders these stores, not even a lock's release
}

#else

// Arm's processors notice a run of whole-line stores by themselves.
void copy_past_caches(void* to, const void* from, size_t size) { copy(to, from, size); }

#endif

}  // namespace convoke
