// The slots of a pair's segment that one end may write.
//
// Some slots are traded: the rank that reads a message keeps the slot, and sends its own next
// message in it. The slot's cache lines are then already in the writer's cache, so they cross
// between cores once for each message. With a fixed writer they would cross twice. The other slots
// always return to their owner, so that messages can also flow in one direction only.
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
