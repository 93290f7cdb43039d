// One CUDA context, and what the library keeps in it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "memory/cuda/work_queue.hpp"
#include "memory/regions.hpp"

namespace convoke::cuda {

struct DeviceFacts {
  explicit DeviceFacts(int device);

  int ordinal;
  std::string name;
  std::string pci_address;
  std::string capability;  // "9.0"
  int multiprocessors;
  bool has_rdma;
  bool has_dma_buf;
  bool orders_rdma_writes;  // a running kernel sees them without a flush
};

// Memory of the library's own. It is used again, but never freed: freeing waits for held streams,
// and a peer may still have it mapped. So neither an IPC handle nor a NIC's registration goes
// stale.
struct Allocation {
  std::span<std::byte> bytes;
  bool on_device = false;
  IpcHandle ipc_handle = {};
  Result ipc_result = kSuccess;
  std::shared_ptr<Region> region;  // set once it has been offered to NICs
  std::optional<Registration> registration;
};

// Any thread may use it. It lasts as long as the process.
class Gpu {
 public:
  // The first call for a context loads the kernels, which may wait for the context's streams.
  static Gpu& of(Context context);

  // The stream's. Refuses one that is being captured.
  static Gpu& of(Stream stream);

  // Loads the kernels into the thread's context, if it has one, before any call needs them.
  static void prepare_current() noexcept;

  // At least this many bytes, until the pointer is dropped. It calls the driver.
  std::shared_ptr<Allocation> lease(bool on_device, size_t bytes, bool for_nics);

  CUctx_st* const context;
  const DeviceFacts facts;
  const Kernels kernels;
  Errands errands;
  WorkQueue queue;

 private:
  Gpu(Context context, int device);

  std::unique_ptr<Allocation> take_spare(bool on_device, size_t bytes);
  void offer_to_nics(Allocation& allocation) const;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Allocation>> spares_;
};

}  // namespace convoke::cuda
