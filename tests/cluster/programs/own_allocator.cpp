// A program's own operator new, to preload. Its blocks are no use to free, nor malloc's to it.
#include <cstddef>
#include <cstdlib>

namespace {

constexpr size_t kHeaderBytes = alignof(std::max_align_t);

}  // namespace

void* operator new(size_t bytes) {
  auto* header = static_cast<std::byte*>(std::calloc(1, kHeaderBytes + bytes));
  if (header == nullptr) std::abort();
  return header + kHeaderBytes;
}

void operator delete(void* block) noexcept {
  if (block != nullptr) std::free(static_cast<std::byte*>(block) - kHeaderBytes);
}

void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }
