#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>

#include "base/aligned_buffer.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace convoke {

#if defined(__x86_64__)

// AMD's `rep movsb` is up to 20 times slower if its target lies a few bytes further into a page than
// its source (glibc's bug 30994). That is just how a large buffer from malloc lies to a slot.
void copy_long(void* to, const void* from, size_t size) {
  constexpr uintptr_t kPage = 4096;
  constexpr uintptr_t kSafeLead = 32;
  const uintptr_t lead = (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % kPage;
  const size_t piece = lead > 0 && lead < kSafeLead ? kShortCopy : size;
  for (size_t at = 0; at < size; at += piece) {
    std::memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at,
                std::min(piece, size - at));
  }
}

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

void copy_long(void* to, const void* from, size_t size) { std::memcpy(to, from, size); }

// Arm's processors notice a run of whole-line stores by themselves.
void copy_past_caches(void* to, const void* from, size_t size) { copy(to, from, size); }

#endif

}  // namespace convoke
