// All that the library needs of a GPU. A vendor's folder implements it, along with a Vendor.
//
// A stream may be waiting for the library while the program is inside the driver, waiting for that
// stream. So only the functions that say so may call the driver on the caller's thread, and the
// library calls those only from the program's own threads.
#pragma once

#include <array>
#include <future>
#include <memory>
#include <span>
#include <string>

#include "memory/device_task.hpp"
#include "memory/regions.hpp"

namespace convoke {

struct DeviceFacts {
  int ordinal = 0;
  const void* context = nullptr;  // as in MemoryPlace
  bool has_rdma = false;
  bool orders_rdma_writes = false;  // a running kernel sees a NIC's writes without a flush
};

// What another rank on the host needs in order to map an allocation. It goes on the wire.
struct MemoryHandle {
  uint64_t bytes = 0;
  std::array<std::byte, 112> vendor_data = {};
};

// Memory of the library's own, on a GPU or pinned.
struct Allocation {
  std::span<std::byte> bytes;
  MemoryHandle handle;             // of memory on a GPU
  std::shared_ptr<Region> region;  // set if it is for NICs
};

// Another rank's allocation, which this rank's kernels can reach while this lives.
struct ImportedMemory {
  std::span<std::byte> bytes;
  std::string problem;  // if set, it could not be mapped
};

// A place in one of the program's streams. Any thread may use it.
class StreamEvent {
 public:
  struct Options {
    bool holds = false;                             // the stream's later work waits until `release`
    std::span<const std::span<std::byte>> outputs;  // what `poison` fills
  };

  virtual ~StreamEvent() = default;

  // Puts it on the stream. This calls the driver, and may block until the event is released, so
  // first give the event to whatever will release it.
  virtual void record(void* stream) = 0;

  // Whether the stream's earlier work has ended. Throws if the event could not be recorded.
  virtual bool reached() const = 0;

  // Has the stream fill the outputs with kPoisonByte when it gets here. False if it may be here
  // already, and so the caller must fill them.
  virtual bool poison() = 0;

  // Lets the stream go on, though not before another stream has passed `after`, if that is set.
  virtual void release(const StreamEvent* after) = 0;
};

// Counts a device's tasks from 1. Ticket 0 is always done.
using Ticket = uint64_t;

// Any thread may use it. It lasts as long as the process.
class Device {
 public:
  explicit Device(const DeviceFacts& facts);
  virtual ~Device() = default;

  // Whether the library has opened any GPU in this process.
  static bool any_is_open();

  // Refuses a call on `other`, if the rank's earlier calls used this device.
  void require_same(const Device& other) const;

  // At least this many bytes of device or pinned memory. It calls the driver; dropping it does not.
  virtual std::shared_ptr<Allocation> allocate(convoke_memory memory, size_t bytes,
                                               bool for_nics) = 0;
  virtual std::future<std::shared_ptr<ImportedMemory>> import(const MemoryHandle& handle) = 0;

  // Tasks run in the order submitted, but need not start until `done` is asked about them.
  virtual Ticket submit(const DeviceTask& task, const void* owner) = 0;
  virtual bool done(Ticket ticket) = 0;
  void wait(Ticket ticket);

  // Once this returns, none of the owner's tasks touches memory.
  virtual void withdraw(const void* owner) noexcept = 0;

  // It calls the driver.
  virtual std::shared_ptr<StreamEvent> create_event(const StreamEvent::Options& options) = 0;

  // Optional: collectives as one kernel. A window has this many bytes, which start as zeros; 0 says
  // that the device has no such kernel. Launching calls the driver.
  virtual size_t window_bytes(int /*ranks*/) const { return 0; }
  virtual void launch(const KernelCollective& /*collective*/, void* /*stream*/) {}

  const DeviceFacts facts;
};

}  // namespace convoke
