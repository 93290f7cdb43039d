#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/aligned_buffer.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace convoke {
namespace {

// Up to this, glibc's memcpy never uses a string instruction.
constexpr size_t kShortCopy = 2048;

// AMD's `rep movsb` is up to 20 times slower if its target lies a few bytes further into a page
// than its source (glibc's bug 30994). A copy from a page-aligned slot of shared memory to a large
// buffer from malloc, which starts 16 bytes into a page, is just that case.
bool is_just_ahead(const void* to, const void* from) {
  constexpr uintptr_t kPage = 4096;
  constexpr uintptr_t kSafeLead = 32;
  const auto lead = (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % kPage;
  return lead > 0 && lead < kSafeLead;
}

}  // namespace

[[gnu::noinline]] void copy_in_pieces(std::byte* to, const std::byte* from, size_t size) {
  for (size_t at = 0; at < size; at += kShortCopy) {
    copy(to + at, from + at, std::min(kShortCopy, size - at));
  }
}

[[gnu::noinline]] void copy(void* to, const void* from, size_t size) {
  if (size > kShortCopy && is_just_ahead(to, from)) {
    copy_in_pieces(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), size);
  } else if (size > 0) {
    std::memcpy(to, from, size);
  }
}

#if defined(__x86_64__)

void copy_past_caches(void* to, const void* from, size_t size) {
  auto* out = static_cast<std::byte*>(to);
  const auto* in = static_cast<const std::byte*>(from);
  size_t at = std::min(size, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  copy(out, in, at);
  // Two lines are read before either is written. Alternating loads and streaming stores is a fifth
  // slower on Zen 3, and wider vectors gain nothing.
  constexpr size_t kRun = 2 * kCacheLine;
  constexpr size_t kVectors = kRun / sizeof(__m128i);
  for (; at + kRun <= size; at += kRun) {
    __m128i vectors[kVectors];
    for (size_t i = 0; i < kVectors; ++i) {
      vectors[i] = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + at) + i);
    }
    for (size_t i = 0; i < kVectors; ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + at) + i, vectors[i]);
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
