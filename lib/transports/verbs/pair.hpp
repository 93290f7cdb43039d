// This rank's queue pairs to one peer, and the credits that both directions' frames carry.
#pragma once

#include <memory>
#include <vector>

#include "transports/verbs/hub.hpp"
#include "transports/verbs/queue_pair.hpp"

namespace convoke::verbs {

using QueuePairs = std::vector<std::unique_ptr<QueuePair>>;

class Pair {
 public:
  // Both ends list the paths in the same order. At least one must have passed its probe.
  Pair(Hub& hub, QueuePairs paths);

  Hub& hub() const { return hub_; }
  const QueuePairs& paths() const { return paths_; }

  // This end's frames all go on one path.
  size_t frame_path() const { return frame_path_; }
  QueuePair& frames() const { return *paths_[frame_path_]; }

  // The paths that have passed their probe and are not slow.
  PathSet usable() const;

  // The best usable paths, as many as suit a message of this size. If any of `preferred` is usable,
  // the others are left out.
  PathSet paths_for(size_t size, PathSet preferred = 0) const;

  // Of the usable paths' devices, the nearest to a GPU.
  const Device& device_near(const DevicePages& gpu);

  // The paths through the device nearest to the region's GPU. Empty for host memory.
  PathSet paths_near(const Region* region);

  // Whether the region, which may be null, could be pinned for all these paths.
  bool pin(Region* region, PathSet paths, bool for_writing) const;
  const ibv_mr& pinned(Region& region, size_t path) const;

  // Makes a frame, which also returns the credits that are owed to the peer.
  Frame frame_for(Frame::Kind kind, Header header = {}, PathSet paths = 0) {
    return {kind, paths, std::exchange(credits_owed_, 0), static_cast<uint32_t>(header.size),
            header.tag};
  }

  // Owes the peer a credit for a message that has been received. Credits are returned in batches.
  void return_credit();

 private:
  Hub& hub_;
  QueuePairs paths_;
  size_t frame_path_;
  uint16_t credits_owed_ = 0;
  std::map<std::string, const Device*> device_near_gpu_;
};

// The region that holds a payload, if the payload is large enough to go without a copy.
inline std::shared_ptr<Region> region_of(const std::byte* data, size_t size) {
  return size >= kSmallestDirectMessage ? find_region(data, size) : nullptr;
}

}  // namespace convoke::verbs
