// A maker of GPUs: its driver, its kinds of memory and its devices.
//
// Each folder here is one vendor, and defines `Vendor& convoke::FOLDER::vendor()`. The build finds
// them. The library uses a driver only if the program has loaded and initialised it. Doing that for
// the program would slow every start, and break the driver in its forked children.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/device_report.hpp"
#include "convoke.h"
#include "os/library_watch.hpp"

namespace convoke {

class Device;

struct MemoryPlace {
  // Managed memory counts, since the GPU reaches it best.
  bool is_on_gpu() const {
    return memory == CONVOKE_MEMORY_DEVICE || memory == CONVOKE_MEMORY_MANAGED;
  }

  convoke_memory memory = CONVOKE_MEMORY_HOST;
  bool driver_is_running = false;

  // These are for memory that the driver knows.
  std::span<std::byte> allocation;
  int ordinal = 0;
  const void* context = nullptr;  // null if it belongs to no one context, as a pool's does
};

// Any thread may use it. Without a usable driver, those that need one throw, and say why.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual std::string_view name() const = 0;            // as `convoke bench --memory` takes it
  virtual std::string_view driver_library() const = 0;  // how its file's name starts

  // Whether the process has loaded the driver, or the machine runs one. It loads nothing.
  virtual bool may_have_driver() const = 0;
  virtual bool is_running() const = 0;

  virtual MemoryPlace locate(const void* address) const = 0;

  // The first call for a device loads its kernels, which may wait for its streams.
  virtual Device& device_of(const MemoryPlace& place) = 0;
  virtual Device& device_of(void* stream) = 0;
  virtual Device* current_device() = 0;  // the thread's, or null

  // Whether the stream's work is being captured into a graph, and so is not run.
  virtual bool is_capturing(void* stream) const = 0;

  // The user's buffers: zeroed, and on the thread's device. Freeing gives false for any other.
  virtual void* allocate_buffer(convoke_memory memory, size_t bytes) = 0;
  virtual bool free_buffer(void* buffer) = 0;

  // The rest is for the tool, which has no GPU code of its own. `start` loads the driver, and
  // counts the devices. Copies and waits use the default stream.
  virtual int start() = 0;
  virtual DeviceReport report_on(int ordinal) = 0;
  virtual void make_current(int ordinal) = 0;
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void synchronize() = 0;
};

const std::vector<Vendor*>& all_vendors();

// For a test's own. Call it before any other use of the library.
void add_vendor(Vendor& vendor);

// A process uses one vendor: the first whose driver is running, or else the last.
Vendor& vendor_in_use();

inline constinit os::LibraryWatch gpu_driver_watch;

// False only if all memory is the host's. It is cheap enough to ask in every call.
inline bool may_have_gpu_memory() { return gpu_driver_watch.may_be_loaded(); }

bool may_have_gpu_driver();

// Opens the thread's GPU, if it has one, before any call needs it.
void open_current_device() noexcept;

MemoryPlace locate(const void* address);

// Refuses the buffer called `name` if it has been freed, or runs past its allocation.
MemoryPlace locate(std::string_view name, std::span<const std::byte> buffer);

}  // namespace convoke
