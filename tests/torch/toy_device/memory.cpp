// New and freed memory holds a pattern, so that using it too early or too late shows.
#include "memory.hpp"

#include <ATen/detail/PrivateUse1HooksInterface.h>

#include <cstring>
#include <map>

#include "driver.hpp"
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

// The driver's memory is used again instead of freed, since freeing would wait for every stream.
class DriverBlock {
 public:
  DriverBlock(int device, size_t bytes) : shape_(device, bytes + 1) {
    std::unique_lock lock(mutex_);
    const auto spare = spares_.extract(shape_);
    lock.unlock();
    address_ = spare ? spare.mapped() : driver::allocate(device, shape_.second);
    std::memset(backing_of(address_), kPattern, shape_.second);
  }

  ~DriverBlock() {
    std::memset(backing_of(address_), 0, shape_.second);
    const std::lock_guard lock(mutex_);
    spares_.emplace(shape_, address_);
  }

  void* address() const { return address_; }

 private:
  using Shape = std::pair<int, size_t>;  // the device and the size

  static inline std::mutex& mutex_ = *new std::mutex;
  static inline auto& spares_ = *new std::multimap<Shape, void*>;

  const Shape shape_;
  void* address_;
};

// As in a caching allocator, freed memory is safe only for the stream that it was allocated on, and
// for those that have been noted.
struct Allocation {
  static void release(void* context) {
    const std::unique_ptr<Allocation> freed(static_cast<Allocation*>(context));
    for (const c10::Stream& stream : freed->streams) enqueue(stream, [block = freed->block] {});
  }

  std::shared_ptr<void> block;
  std::vector<c10::Stream> streams;
};

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device = current_device();
    const auto owning = [&](std::shared_ptr<void> block, void* address) {
      auto* made = new Allocation{std::move(block), {current_stream()}};
      return c10::DataPtr(address, made, &Allocation::release, device);
    };
    if (driver::is_used()) {
      const auto block = std::make_shared<DriverBlock>(device.index(), bytes);
      return owning(block, block->address());
    }
    const auto block = std::make_shared<Block>(bytes);
    const auto address = reinterpret_cast<uintptr_t>(block->data.data()) | kDeviceBit;
    return owning(block, reinterpret_cast<void*>(address));
  }

  void copy_data(void*, const void*, size_t) const override { TORCH_CHECK(false, "not offered"); }
};

struct PinnedAllocator final : c10::Allocator {
  static PinnedAllocator& instance() {
    static PinnedAllocator& one = *new PinnedAllocator;
    return one;
  }

  c10::DataPtr allocate(size_t bytes) override {
    driver::check_not_capturing();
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

void note_use(const c10::DataPtr& data, const c10::Stream& stream) {
  static auto& mutex = *new std::mutex;
  const std::lock_guard lock(mutex);
  data.cast_context<Allocation>(&Allocation::release)->streams.push_back(stream);
}

void* backing_of(const void* address) {
  if (void* backing = driver::is_used() ? driver::backing_of(address) : nullptr) return backing;
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) & ~kDeviceBit);
}

bool is_pinned(const void* on_host) {
  PinnedAllocator& pinned = PinnedAllocator::instance();
  const auto* address = static_cast<const char*>(on_host);
  const std::lock_guard lock(pinned.mutex);
  const auto found = pinned.blocks.lower_bound(address);
  return found != pinned.blocks.end() && address < found->first + found->second->data.size();
}

}  // namespace toy
