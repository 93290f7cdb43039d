#include "memory/buffers.hpp"

#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"

namespace convoke {
namespace {

// A shared buffer takes one of the program's descriptors, so only large ones are, and not too many.
constexpr size_t kSmallestSharedBuffer = size_t{64} * 1024;
constexpr size_t kMostSharedBuffers = 256;

class Buffer {
 public:
  Buffer(size_t bytes, bool shared) {
    os::Descriptor segment = shared ? os::create_segment(bytes) : os::Descriptor();
    pages_ = shared ? os::Mapping::of_buffer(segment) : os::Mapping::anonymous(bytes);
    registration_.emplace(std::make_shared<Region>(std::span(pages_.data(), bytes), std::nullopt,
                                                   std::move(segment)));
    shared_ = shared;
  }

  // Peers may keep their mappings for long, and must not keep the pages with them.
  ~Buffer() {
    if (shared_ && generation_ == os::fork_generation()) pages_.discard();
  }

  void* data() const { return pages_.data(); }
  bool is_shared() const { return shared_; }

 private:
  os::Mapping pages_;
  std::optional<Registration> registration_;
  bool shared_ = false;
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
  size_t shared = 0;
};

std::unique_ptr<Buffer> make_buffer(size_t bytes, bool may_share) {
  try {
    if (may_share && bytes >= kSmallestSharedBuffer) return std::make_unique<Buffer>(bytes, true);
  } catch (const Error& error) {
    log(CONVOKE_LOG_DEBUG, "a buffer stays private: {}", error.message);
  }
  return std::make_unique<Buffer>(bytes, false);
}

}  // namespace

void* allocate_buffer(size_t bytes) {
  if (bytes == 0) return nullptr;
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  std::unique_ptr<Buffer> buffer = make_buffer(bytes, buffers.shared < kMostSharedBuffers);
  void* data = buffer->data();
  if (buffers.all.emplace(data, std::move(buffer)).first->second->is_shared()) ++buffers.shared;
  return data;
}

void free_buffer(void* buffer) {
  if (buffer == nullptr) return;
  Buffers& buffers = Buffers::instance();
  const std::lock_guard lock(buffers.mutex);
  const auto freed = buffers.all.extract(buffer);
  if (freed.empty()) refuse("the buffer is not from convoke_buffer_allocate, or has been freed");
  if (freed.mapped()->is_shared()) --buffers.shared;
}

}  // namespace convoke
