// The slots of a pair's segment that one end may write.
//
// Some are traded: whoever has read a message keeps its slot for one of its own. The lines are then
// in the writer's cache already, so they cross between cores once for each message, where a slot
// that always has the same writer makes them cross twice. The others return to their owner, so that
// messages can also flow one way.
#pragma once

#include <array>
#include <cstdint>

#include "transports/shm/segment.hpp"

namespace convoke::shm {

// The last slot put is the first taken, so that few are ever touched and those stay in cache.
template <size_t kCapacity>
class SlotStack {
 public:
  SlotStack(uint32_t first, uint32_t count) {
    while (count > 0) put(first + --count);
  }

  bool has_one() const { return size_ > 0; }
  uint32_t take() { return slots_[--size_]; }
  void put(uint32_t slot) {
    if (size_ < kCapacity) slots_[size_++] = slot;
  }

 private:
  std::array<uint32_t, kCapacity> slots_ = {};
  uint32_t size_ = 0;
};

struct PairSlots {
  explicit PairSlots(int side)
      : own(SegmentLayout::first_slot(side), kSlotsPerPeer),
        traded(SegmentLayout::first_slot(side) + kSlotsPerPeer, kTradedSlotsPerPeer) {}

  SlotStack<kSlotsPerPeer> own;
  SlotStack<size_t{2} * kTradedSlotsPerPeer> traded;
};

}  // namespace convoke::shm
