#include "memory/cuda/buffers.hpp"

#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.hpp"
#include "memory/cuda/kernels.hpp"
#include "memory/regions.hpp"

namespace convoke::cuda {
namespace {

// The library's own stream may be running a kernel that waits for a peer.
Result clear(Address address, size_t bytes) {
  Stream stream = nullptr;
  Result result = driver().create_stream(&stream, kNonBlocking);
  if (result != kSuccess) return result;
  result = driver().fill(address, 0, bytes, stream);
  if (result == kSuccess) result = driver().synchronize_stream(stream);
  driver().destroy_stream(stream);
  return result;
}

std::byte* allocate_on_gpu(bool managed, size_t bytes) {
  Address address = 0;
  check(managed ? driver().allocate_managed(&address, bytes, kAttachGlobal)
                : driver().allocate(&address, bytes),
        text("allocate {} bytes of GPU memory", bytes));
  const Result cleared = clear(address, bytes);
  if (cleared != kSuccess) driver().free(address);
  check(cleared, "clear GPU memory");
  return pointer_to(address);
}

struct Buffer {
  Context context;
  std::unique_ptr<Registration> pinned;  // null in memory on a GPU
};

struct Buffers {
  // Never destroyed, since the program's exit handlers may still use its buffers.
  static Buffers& instance() {
    static Buffers& buffers = *new Buffers;
    return buffers;
  }

  std::mutex mutex;
  std::map<void*, Buffer> all;
};

}  // namespace

void* allocate_buffer(convoke_memory memory, size_t bytes) {
  Buffer buffer{current_context()};
  if (buffer.context == nullptr) refuse("this thread has no current GPU: call cudaSetDevice first");
  if (bytes == 0) return nullptr;

  const InContext scope(buffer.context);
  std::byte* data = nullptr;
  if (memory == CONVOKE_MEMORY_PINNED) {
    data = allocate_pinned(bytes);
    std::memset(data, 0, bytes);
    buffer.pinned =
        std::make_unique<Registration>(std::make_shared<Region>(std::span(data, bytes)));
  } else {
    data = allocate_on_gpu(memory == CONVOKE_MEMORY_MANAGED, bytes);
  }
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  buffers.all.insert_or_assign(data, std::move(buffer));
  return data;
}

bool free_buffer(void* buffer) {
  Buffers& buffers = Buffers::instance();
  std::unique_lock lock(buffers.mutex);
  const auto found = buffers.all.extract(buffer);
  lock.unlock();
  if (found.empty()) return false;

  const bool pinned = std::exchange(found.mapped().pinned, nullptr) != nullptr;
  const InContext scope(found.mapped().context);
  check(pinned ? driver().free_pinned(buffer) : driver().free(address_of(buffer)),
        "free the buffer");
  return true;
}

}  // namespace convoke::cuda
