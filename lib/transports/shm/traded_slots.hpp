// Slots that pass to and fro between two ranks: whoever has read a message keeps its slot for one
// of its own. The lines are then in the writer's cache already, so they cross between cores once
// for each message, where a slot that always has the same writer makes them cross twice.
#pragma once

#include <array>
#include <cstdint>

#include "transports/shm/segment.hpp"

namespace convoke::shm {

// The slots that this end may write, numbered as in a cell that it sends.
class TradedSlots {
 public:
  bool has_one() const { return held_ > 0 || given_ < kTradedSlotsPerPeer; }

  // The last one read comes first. `fresh` takes one of this rank's slots out of its slab for good.
  uint32_t take(auto fresh) {
    if (held_ > 0) return slots_[--held_];
    ++given_;
    return fresh() | kTraded;
  }

  // `slot` is from a cell of the peer's.
  void keep(uint32_t slot) {
    if (held_ < slots_.size()) slots_[held_++] = slot ^ kOfReceiver;
  }

 private:
  std::array<uint32_t, size_t{2}* kTradedSlotsPerPeer> slots_ = {};
  uint32_t held_ = 0;
  uint32_t given_ = 0;
};

}  // namespace convoke::shm
