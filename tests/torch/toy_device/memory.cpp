// New and freed memory holds a pattern, so that using it too early or too late shows.
#include "memory.hpp"

#include <ATen/detail/PrivateUse1HooksInterface.h>

#include <cstring>
#include <map>

#include "streams.hpp"

namespace toy {
namespace {

constexpr uintptr_t kDeviceBit = uintptr_t{1} << 62;
constexpr char kPattern = 0x55;

struct Block {
  explicit Block(size_t bytes) : data(bytes + 1, kPattern) {}
  ~Block() { explicit_bzero(data.data(), data.size()); }

  std::vector<char> data;
};

// As in a caching allocator, freed memory is safe only for the stream that it was allocated on.
struct DeviceAllocator final : c10::Allocator {
  struct Allocation {
    Block block;
    c10::Stream stream;
  };

  c10::DataPtr allocate(size_t bytes) override {
    auto* made = new Allocation{Block(bytes), current_stream()};
    const auto address = reinterpret_cast<uintptr_t>(made->block.data.data()) | kDeviceBit;
    const auto release = [](void* context) {
      auto* freed = static_cast<Allocation*>(context);
      enqueue(freed->stream, [freed] { delete freed; });
    };
    return {reinterpret_cast<void*>(address), made, release, c10::Device(kType, 0)};
  }

  void copy_data(void*, const void*, size_t) const override { TORCH_CHECK(false, "not offered"); }
};

struct PinnedAllocator final : c10::Allocator {
  static PinnedAllocator& instance() {
    static PinnedAllocator& one = *new PinnedAllocator;
    return one;
  }

  c10::DataPtr allocate(size_t bytes) override {
    auto block = std::make_unique<Block>(bytes);
    char* data = block->data.data();
    const auto release = [](void* freed) {
      const std::lock_guard lock(instance().mutex);
      instance().blocks.erase(static_cast<char*>(freed));
    };
    const std::lock_guard lock(mutex);
    blocks.emplace(data, std::move(block));
    return {data, data, release, c10::Device(c10::kCPU)};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  std::mutex mutex;
  std::map<const char*, std::unique_ptr<Block>, std::greater<>> blocks;
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &PinnedAllocator::instance(); }
};

[[maybe_unused]] const bool kIsRegistered = [] {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(kType, new DeviceAllocator);
  return true;
}();

}  // namespace

c10::Allocator* device_allocator() { return c10::GetAllocator(kType); }

void* backing_of(const void* on_device) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(on_device) & ~kDeviceBit);
}

bool is_pinned(const void* on_host) {
  PinnedAllocator& pinned = PinnedAllocator::instance();
  const auto* address = static_cast<const char*>(on_host);
  const std::lock_guard lock(pinned.mutex);
  const auto found = pinned.blocks.lower_bound(address);
  return found != pinned.blocks.end() && address < found->first + found->second->data.size();
}

}  // namespace toy
