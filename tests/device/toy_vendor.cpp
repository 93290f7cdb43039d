#include "toy_vendor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/aligned_buffer.hpp"
#include "memory/vendor.hpp"
#include "reduce/kernels.hpp"

namespace convoke::toy {
namespace {

constexpr size_t kArenaBytes = size_t{8} << 30;

std::byte* map_arena(int protection) {
  return static_cast<std::byte*>(
      ::mmap(nullptr, kArenaBytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

std::byte* const addresses = map_arena(PROT_NONE);
std::byte* const pages = map_arena(PROT_READ | PROT_WRITE);
std::atomic<size_t> arena_used = 0;
std::atomic<size_t> held = 0;

bool is_on_device(const void* address) {
  return address >= addresses && address < addresses + kArenaBytes;
}

// Pinned memory is plain memory. Neither kind is used again.
std::byte* take(convoke_memory memory, size_t bytes) {
  const size_t offset = arena_used.fetch_add(round_up(bytes, 256));
  if (offset + bytes > kArenaBytes) throw std::bad_alloc();
  return (memory == CONVOKE_MEMORY_DEVICE ? addresses : pages) + offset;
}

void run(const DeviceTask& task) {
  std::byte* out = host_view(task.out);
  if (task.source_count == 0) return std::fill(out, out + task.bytes, task.factor[0]);
  std::vector<const void*> sources(task.source_count);
  std::transform(task.sources, task.sources + task.source_count, sources.begin(), host_view);
  const size_t count = task.bytes / convoke_dtype_size(task.dtype);
  task.scales ? find_scale_kernel(task.dtype)(out, sources[0], task.factor, count)
              : find_reduce_kernel(task.dtype, task.op)(out, sources, count, task.divisor);
}

}  // namespace

class Event final : public StreamEvent, public std::enable_shared_from_this<Event> {
 public:
  explicit Event(const Options& options)
      : outputs_(options.outputs.begin(), options.outputs.end()), holds_(options.holds) {}

  void record(void* stream) override { static_cast<Stream*>(stream)->add(shared_from_this()); }
  bool reached() const override { return reached_; }

  bool poison() override {
    const std::lock_guard lock(mutex_);
    return poisons_ = !reached_;
  }

  void release(const StreamEvent* after) override {
    const std::lock_guard lock(mutex_);
    if (after != nullptr) after_ = static_cast<const Event*>(after)->shared_from_this();
    holds_ = false;
  }

  // The stream has got here. True if it may go on.
  bool pass() {
    const std::lock_guard lock(mutex_);
    reached_ = true;
    if (holds_ || (after_ && !after_->passed_)) return false;
    for (const std::span output : outputs_) {
      if (poisons_) run(DeviceTask::fill(output.data(), kPoisonByte, output.size()));
    }
    return passed_ = true;
  }

 private:
  const std::vector<std::span<std::byte>> outputs_;
  std::mutex mutex_;
  bool holds_;
  bool poisons_ = false;
  std::shared_ptr<const Event> after_;
  std::atomic<bool> reached_ = false;
  std::atomic<bool> passed_ = false;
};

namespace {

class ToyDevice final : public Device {
 public:
  ToyDevice() : Device({}) {}

  std::shared_ptr<Allocation> allocate(convoke_memory memory, size_t bytes, bool) override {
    std::byte* data = take(memory, bytes);
    MemoryHandle handle{bytes};
    std::memcpy(handle.vendor_data.data(), static_cast<const void*>(&data), sizeof data);
    held += bytes;
    return {new Allocation{{data, bytes}, handle}, [](const Allocation* allocation) {
              held -= allocation->bytes.size();
              delete allocation;
            }};
  }

  // All ranks are in one process.
  std::future<std::shared_ptr<ImportedMemory>> import(const MemoryHandle& handle) override {
    std::byte* data = nullptr;
    std::memcpy(static_cast<void*>(&data), handle.vendor_data.data(), sizeof data);
    std::promise<std::shared_ptr<ImportedMemory>> mapped;
    mapped.set_value(std::make_shared<ImportedMemory>(ImportedMemory{{data, handle.bytes}}));
    return mapped.get_future();
  }

  Ticket submit(const DeviceTask& task, const void*) override {
    const std::lock_guard lock(mutex_);
    pending_.push_back(task);
    return finished_ + pending_.size();
  }

  // It runs one task for each question, so that nothing is done before the library has asked.
  bool done(Ticket ticket) override {
    const std::lock_guard lock(mutex_);
    if (ticket > finished_) run_next();
    return ticket <= finished_;
  }

  void withdraw(const void*) noexcept override {
    const std::lock_guard lock(mutex_);
    while (!pending_.empty()) run_next();
  }

  std::shared_ptr<StreamEvent> create_event(const StreamEvent::Options& options) override {
    return std::make_shared<Event>(options);
  }

 private:
  void run_next() {
    run(pending_.front());
    pending_.pop_front();
    ++finished_;
  }

  std::mutex mutex_;
  std::deque<DeviceTask> pending_;
  Ticket finished_ = 0;
};

class ToyVendor final : public Vendor {
 public:
  std::string_view name() const override { return "toy"; }
  std::string_view driver_library() const override { return "libc.so"; }  // always loaded
  bool may_have_driver() const override { return true; }
  bool is_running() const override { return true; }

  MemoryPlace locate(const void* address) const override {
    return {.memory = is_on_device(address) ? CONVOKE_MEMORY_DEVICE : CONVOKE_MEMORY_HOST};
  }

  Device& device_of(const MemoryPlace&) override { return device_; }
  Device& device_of(void*) override { return device_; }
  Device* current_device() override { return &device_; }
  bool is_capturing(void*) const override { return false; }

  void* allocate_buffer(convoke_memory memory, size_t bytes) override {
    return take(memory, bytes);
  }
  bool free_buffer(void* buffer) override { return is_on_device(buffer); }

  int start() override { return 1; }
  DeviceReport report_on(int) override { return {"toy"}; }
  void make_current(int) override {}
  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    run(DeviceTask::copy(to, from, bytes));
  }
  void synchronize() override {}

 private:
  ToyDevice device_;
};

}  // namespace

Device& install() {
  static Vendor* const vendor = [] {
    auto* toy = new ToyVendor;
    add_vendor(*toy);
    return toy;
  }();
  return *vendor->current_device();
}

std::byte* host_view(const void* address) {
  auto* byte = static_cast<std::byte*>(const_cast<void*>(address));
  return is_on_device(address) ? pages + (byte - addresses) : byte;
}

size_t bytes_allocated() { return held; }

void Stream::add(std::shared_ptr<Event> event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
}

bool Stream::advance() {
  const std::lock_guard lock(mutex_);
  while (!events_.empty() && events_.front()->pass()) events_.pop_front();
  return events_.empty();
}

}  // namespace convoke::toy
