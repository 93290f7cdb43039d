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
  // Both ends list the rails in the same order. At least one must be proven.
  Pair(Hub& hub, QueuePairs rails);

  Hub& hub() const { return hub_; }
  const QueuePairs& rails() const { return rails_; }

  // This end's frames all go on one rail.
  size_t frame_rail() const { return frame_rail_; }
  QueuePair& frames() const { return *rails_[frame_rail_]; }

  // The best proven rails, as many as suit a message of this size.
  RailSet rails_for(size_t size) const;

  // The proven rail that is nearest to the region's GPU. None for the host's memory.
  RailSet rail_near(const Region* region);

  // Whether the region, which may be null, could be pinned for all these rails.
  bool pin(Region* region, RailSet rails, bool for_writing) const;
  const ibv_mr& pinned(Region& region, size_t rail) const;

  // The frame, with the credits that are owed to the peer.
  Frame stamp(Frame frame) {
    frame.credits = std::exchange(credits_owed_, 0);
    return frame;
  }

  // One of the peer's messages has been taken.
  void repay();

 private:
  Hub& hub_;
  QueuePairs rails_;
  size_t frame_rail_;
  uint16_t credits_owed_ = 0;
  std::map<std::string, RailSet> rail_near_gpu_;
};

// The region that holds a payload, if the payload is large enough to go without a copy.
inline std::shared_ptr<Region> region_of(const std::byte* data, size_t size) {
  return size >= kSmallestDirectMessage ? find_region(data, size) : nullptr;
}

}  // namespace convoke::verbs
