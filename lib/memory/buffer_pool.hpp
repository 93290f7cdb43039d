#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "os/shared_memory.hpp"

namespace convoke {

// The buffers that a communicator has allocated for its user. They go when it does.
class BufferPool {
 public:
  void* allocate(size_t bytes) {
    if (bytes == 0) return nullptr;
    os::Mapping pages = os::Mapping::anonymous(bytes);
    void* buffer = pages.data();
    const std::lock_guard lock(mutex_);
    buffers_.emplace(buffer, std::move(pages));
    return buffer;
  }

  void free(void* buffer) {
    const std::lock_guard lock(mutex_);
    if (buffer != nullptr && buffers_.erase(buffer) == 0) {
      refuse("the buffer was not allocated by this communicator, or has been freed");
    }
  }

 private:
  std::mutex mutex_;
  std::map<void*, os::Mapping> buffers_;
};

}  // namespace convoke
