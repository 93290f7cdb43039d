// A communicator's collectives that run as one kernel each, with no help from the host. Only such a
// call can be captured in a graph.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "membership/group.hpp"
#include "memory/device.hpp"

namespace convoke {

struct CollectiveTask;

// It must never be destroyed: a graph may be replayed at any time, and peers write to its window.
class KernelGroup {
 public:
  static constexpr std::string_view kName = "one kernel";

  // Setting up calls the driver. The ranks make their windows, trade their handles, and map each
  // other's. Mapping gives what went wrong, or nothing.
  KernelGroup(Device& device, int rank, int size);
  const MemoryHandle& handle() const { return window_->handle; }
  std::string map_windows(std::span<const MemoryHandle> handles);

  // The arguments of the kernel for a task that follows so many collectives. Unless it is for a
  // graph, it gets the next ticket.
  KernelCollective describe(const CollectiveTask& task, uint64_t calls_made, bool for_graph);

  // Any thread may use the rest.
  bool has_finished(uint64_t ticket) const;
  std::optional<FailureReport> failure() const;  // without its call
  std::vector<int> awaited_ranks() const;        // by a kernel that has waited for some time

  // These end the wait of any kernel, or of one that needs the rank.
  void stop();
  void note_departure(int rank);

  Device& device;
  std::string obstacle;  // set if some rank could not map the others' windows

 private:
  const int rank_;
  const int size_;
  const std::shared_ptr<Allocation> window_;
  const std::shared_ptr<Allocation> pinned_;
  KernelStatus& status_;
  std::vector<std::shared_ptr<ImportedMemory>> peer_windows_;  // null for this rank
  uint64_t kernels_described_ = 0;
  uint64_t last_ticket_ = 0;
};

}  // namespace convoke
