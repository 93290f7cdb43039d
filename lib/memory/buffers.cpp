#include "memory/buffers.hpp"

#include <map>
#include <mutex>

#include "base/error.hpp"
#include "os/shared_memory.hpp"

namespace convoke {
namespace {

struct Buffers {
  // Never destroyed, since the program's exit handlers may still use its buffers.
  static Buffers& instance() {
    static Buffers& buffers = *new Buffers;
    return buffers;
  }

  std::mutex mutex;
  std::map<void*, os::Mapping> pages;
};

}  // namespace

void* allocate_buffer(size_t bytes) {
  if (bytes == 0) return nullptr;
  os::Mapping pages = os::Mapping::anonymous(bytes);
  void* buffer = pages.data();
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  buffers.pages.emplace(buffer, std::move(pages));
  return buffer;
}

void free_buffer(void* buffer) {
  if (buffer == nullptr) return;
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  if (buffers.pages.erase(buffer) == 0) {
    refuse("the buffer is not from convoke_buffer_allocate, or has been freed");
  }
}

}  // namespace convoke
