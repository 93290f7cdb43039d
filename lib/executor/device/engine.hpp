// Copies and reduces for a lane whose calls may have buffers on a GPU.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "algorithms/schedule.hpp"
#include "executor/device/workspace.hpp"
#include "executor/reduction.hpp"

namespace convoke {

class DeviceEngine {
 public:
  // How the current collective runs.
  enum class Mode : uint8_t {
    host,  // the CPU computes, on copies of those operands that are on the GPU
    gpu,   // all its buffers are on the GPU, and kernels compute
    wide,  // as `gpu`, on every rank, so they all use larger tiles
  };

  explicit DeviceEngine(std::shared_ptr<Workspace> workspace);

  // Only buffers that have been added, and not yet removed, count as on the GPU. They may overlap.
  void add(std::span<const std::byte> buffer);
  void remove(std::span<const std::byte> buffer);
  bool is_on_gpu(const void* pointer) const;

  // Starts a copy between places that kernels can reach. Tasks run in the order started.
  Ticket start_copy(std::byte* to, const std::byte* from, size_t bytes);
  bool done(Ticket ticket) { return workspace_->device.done(ticket); }
  Ticket last_ticket() const { return last_ticket_; }

  // Copies between any places. It waits for the GPU, unless both are on it.
  void copy(std::byte* to, const std::byte* from, size_t bytes);

  // One step of a schedule, for one tile.
  void compute(Step::Verb verb, const Reduction& reduction, std::byte* out,
               std::span<const void* const> operands, size_t bytes);

  // Once this returns, the GPU touches none of the calls' buffers.
  void quiesce() { workspace_->device.withdraw(this); }

  const Workspace& workspace() const { return *workspace_; }

  Mode mode = Mode::host;

 private:
  void compute_on_gpu(Step::Verb verb, const Reduction& reduction, std::byte* out,
                      std::span<const void* const> operands, size_t bytes);
  void compute_on_host(Step::Verb verb, const Reduction& reduction, std::byte* out,
                       std::span<const void* const> operands, size_t bytes);

  std::shared_ptr<Workspace> workspace_;
  std::multiset<std::pair<uintptr_t, size_t>> on_gpu_;  // starts and sizes
  size_t largest_ = 0;                                  // bounds a search
  Ticket last_ticket_ = 0;
  AlignedBuffer host_copies_;
  AlignedBuffer callback_workspace_;
};

}  // namespace convoke
