// One lane's buffers on a GPU and in pinned memory. The program's thread allocates what a call
// needs before the call is queued, since the lane may not allocate while a stream waits for it.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "memory/device.hpp"

namespace convoke {

struct WorkspaceShape {
  int rank = 0;
  int size = 1;
  size_t largest_message = 0;  // that every channel can send
  size_t largest_arrival = 0;  // that can arrive, since some channels can send more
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

    // Other peers' shares may lie in these too.
    std::shared_ptr<Allocation> pinned;
    std::shared_ptr<Allocation> on_device;
  };

  // These call the driver. A small group's shares fit a fixed budget, so it gets them all at once.
  // A large group gets them only for the peers that its calls use.
  Workspace(Device& device, const WorkspaceShape& shape);
  void reserve(std::span<const int> peers);
  void reserve_all();
  bool has_every_share() const { return shares_lacking_ == 0; }

  // Throws unless it has been reserved.
  const PeerShare& share_of(int peer) const;

  Bytes scratch() const { return scratch_ ? scratch_->bytes.first(kScratchBytes) : Bytes{}; }
  Bytes bounce() const { return bounce_->bytes; }  // pinned

  // The most that ranks may send in one piece, once they know that both ends are on a GPU.
  size_t wide_tile_bytes() const { return wide_tile_bytes_; }

  Device& device;
  const WorkspaceShape shape;

 private:
  static constexpr size_t kScratchBytes = size_t{32} << 20;

  const size_t staging_bytes_;
  const size_t wide_tile_bytes_;
  std::shared_ptr<Allocation> scratch_;
  std::shared_ptr<Allocation> bounce_;

  std::mutex reserving_;  // the lane never takes it
  std::deque<PeerShare> shares_;
  std::vector<std::atomic<const PeerShare*>> share_of_;
  std::atomic<size_t> shares_lacking_;
};

}  // namespace convoke
