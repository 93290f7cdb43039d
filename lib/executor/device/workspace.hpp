// One lane's buffers on a GPU and in pinned memory. All are there before its first device call
// starts, since nothing may be allocated while a stream waits for the lane.
#pragma once

#include <memory>
#include <span>

#include "memory/cuda/gpu.hpp"

namespace convoke {

struct WorkspaceShape {
  int rank = 0;
  int size = 1;
  size_t largest_message = 0;  // that any channel takes
  size_t largest_arrival = 0;  // from a peer that knows its channel to take more
  bool reduces = false;
  bool for_nics = false;
};

class Workspace {
 public:
  using Bytes = std::span<std::byte>;

  struct PeerShare {
    Bytes staged_out;  // pinned
    Bytes staged_in;   // pinned
    Bytes outbox;      // what the peer or the NIC reads
    Bytes inbox;       // what the NIC writes
    Bytes assembly;    // where a wide tile's fragments come together
  };

  // It calls the driver.
  Workspace(cuda::Gpu& gpu, const WorkspaceShape& shape);

  PeerShare share_of(int peer) const;
  Bytes scratch() const;
  Bytes bounce() const;  // pinned

  // The most that ranks may send in one piece, once they know that both ends are on a GPU.
  size_t wide_tile_bytes() const { return wide_tile_bytes_; }

  const cuda::Allocation& device_memory() const { return *device_; }

  cuda::Gpu& gpu;
  const WorkspaceShape shape;

 private:
  size_t outbox_bytes() const { return 2 * wide_tile_bytes_; }
  size_t inbox_bytes() const { return shape.for_nics ? staging_bytes_ : 0; }
  size_t assembly_bytes() const { return shape.reduces ? wide_tile_bytes_ : 0; }
  size_t device_share_bytes() const { return outbox_bytes() + inbox_bytes() + assembly_bytes(); }
  size_t scratch_bytes() const;

  size_t staging_bytes_;
  size_t wide_tile_bytes_;
  std::shared_ptr<cuda::Allocation> pinned_;
  std::shared_ptr<cuda::Allocation> device_;
};

}  // namespace convoke
