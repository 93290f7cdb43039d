#include "memory/buffers.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"

namespace convoke {
namespace {

// Each buffer that peers can map uses up a file descriptor. So only large buffers are shared, and
// their number is limited.
constexpr size_t kSmallestSharedBuffer = size_t{64} * 1024;
constexpr size_t kMostSharedBuffers = 256;

// Counts one shared buffer against the limit, unless that has been reached.
class Permit {
 public:
  Permit() : is_valid_(taken.fetch_add(1) < kMostSharedBuffers) {}
  Permit(const Permit&) = delete;
  ~Permit() { --taken; }

  bool is_valid() const { return is_valid_; }

 private:
  static inline std::atomic<size_t> taken = 0;
  bool is_valid_;
};

class Buffer {
 public:
  // Without a permit, the buffer is private to this process.
  Buffer(size_t bytes, std::unique_ptr<Permit> permit) : permit_(std::move(permit)) {
    os::Descriptor segment = permit_ ? os::create_segment(bytes) : os::Descriptor();
    pages_ = permit_ ? os::Mapping::of_buffer(segment) : os::Mapping::anonymous(bytes);
    registration_.emplace(std::make_shared<Region>(std::span(pages_.data(), bytes), std::nullopt,
                                                   std::move(segment)));
  }

  // Frees the pages explicitly, since a peer's mapping may outlive the buffer and would keep them.
  ~Buffer() {
    if (permit_ && generation_ == os::fork_generation()) pages_.discard();
  }

  void* data() const { return pages_.data(); }

 private:
  std::unique_ptr<Permit> permit_;
  os::Mapping pages_;
  std::optional<Registration> registration_;
  uint32_t generation_ = os::fork_generation();
};

struct Buffers {
  // Never destroyed, since the program's exit handlers may still use its buffers.
  static Buffers& instance() {
    static Buffers& buffers = *new Buffers;
    return buffers;
  }

  std::mutex mutex;
  std::map<void*, std::unique_ptr<Buffer>> all;
};

std::unique_ptr<Buffer> make_buffer(size_t bytes) {
  try {
    auto permit = bytes >= kSmallestSharedBuffer ? std::make_unique<Permit>() : nullptr;
    if (permit && permit->is_valid()) return std::make_unique<Buffer>(bytes, std::move(permit));
  } catch (const Error& error) {
    log(CONVOKE_LOG_DEBUG, "a buffer stays private: {}", error.message);
  }
  return std::make_unique<Buffer>(bytes, nullptr);
}

}  // namespace

void* allocate_buffer(size_t bytes) {
  if (bytes == 0) return nullptr;
  Buffers& buffers = Buffers::instance();
  // Filling a buffer can take seconds, for which other threads should not wait.
  auto buffer = make_buffer(bytes);
  void* data = buffer->data();
  const std::lock_guard lock(buffers.mutex);
  buffers.all.emplace(data, std::move(buffer));
  return data;
}

void free_buffer(void* buffer) {
  if (buffer == nullptr) return;
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  const auto freed = buffers.all.extract(buffer);
  if (freed.empty()) refuse("the buffer is not from convoke_buffer_allocate, or has been freed");
}

}  // namespace convoke
