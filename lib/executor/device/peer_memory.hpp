// Lets this rank's kernels read the workspace of another rank on its host.
#pragma once

#include <future>
#include <memory>
#include <optional>

#include "base/time.hpp"
#include "executor/device/workspace.hpp"

namespace convoke {

// What a peer needs in order to do so. It goes on the wire.
struct WorkspaceCard {
  static WorkspaceCard of(const Workspace& workspace);

  uint64_t process = 0;
  uint64_t context = 0;  // this and the address serve only ranks in the same process
  uint64_t address = 0;
  uint64_t bytes = 0;
  int64_t ipc_result = 0;
  cuda::IpcHandle ipc_handle = {};
};

class PeerMemory {
 public:
  // Begins to map it, on another thread.
  PeerMemory(cuda::Gpu& gpu, const WorkspaceCard& card);

  // Null until the driver has answered.
  std::optional<cuda::Result> outcome();

  // Throws unless these bytes of the workspace have been mapped.
  const std::byte* at(uint64_t offset, uint64_t bytes) const;

 private:
  struct Mapping;

  std::future<std::shared_ptr<Mapping>> opening_;
  std::shared_ptr<Mapping> mapping_;
  uint64_t bytes_;
};

}  // namespace convoke
