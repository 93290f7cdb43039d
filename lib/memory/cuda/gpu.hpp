// One CUDA context, and what the library keeps in it.
#pragma once

#include <optional>
#include <vector>

#include "memory/cuda/task_queue.hpp"
#include "memory/device.hpp"

namespace convoke::cuda {

struct Properties {
  explicit Properties(int device);

  int ordinal;
  std::string name;
  std::string pci_address;
  std::string capability;  // "9.0"
  int multiprocessors;
  bool has_rdma;
  bool has_dma_buf;
  bool orders_rdma_writes;
};

class Gpu final : public Device {
 public:
  // The first call for a context loads the kernels, which may wait for the context's streams.
  static Gpu& of(Context context);

  // The memory is used again, but never freed: freeing waits for held streams, and a peer may still
  // have it mapped. So neither an IPC handle nor a NIC's registration goes stale.
  std::shared_ptr<Allocation> allocate(convoke_memory memory, size_t bytes, bool for_nics) override;
  std::future<std::shared_ptr<ImportedMemory>> import(const MemoryHandle& handle) override;

  Ticket submit(const DeviceTask& task, const void* owner) override {
    return queue_.submit(task, owner);
  }
  bool done(Ticket ticket) override { return queue_.done(ticket); }
  void withdraw(const void* owner) noexcept override { queue_.withdraw(owner); }

  std::shared_ptr<StreamEvent> create_event(const StreamEvent::Options& options) override;
  size_t window_bytes(int ranks) const override;
  void launch(const KernelCollective& collective, void* stream) override;

 private:
  struct Block : Allocation {
    bool on_device = false;
    std::optional<Registration> registration;
  };

  Gpu(Context context, Properties properties);

  std::unique_ptr<Block> make_block(bool on_device, size_t bytes) const;
  std::unique_ptr<Block> take_spare(bool on_device, size_t bytes);
  void offer_to_nics(Block& block) const;

  CUctx_st* const context_;
  const Properties properties_;
  const Kernels kernels_;
  DriverThread driver_thread_;
  TaskQueue queue_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> spares_;
};

}  // namespace convoke::cuda
