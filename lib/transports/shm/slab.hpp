#pragma once

#include <array>
#include <vector>

#include "base/copy.hpp"
#include "base/error.hpp"
#include "transports/shm/segment.hpp"

namespace convoke::shm {

// Hands out the payload slots of this rank's segment. A message to several peers takes one slot.
class Slab {
 public:
  Slab(std::byte* segment, const SegmentLayout& layout) : segment_(segment), layout_(layout) {}

  // Gives a slot that holds the message's payload, and counts one more reader of it.
  uint32_t hold(const Message& message) {
    uint32_t& slot = recent_[message.serial % recent_.size()];
    if (slot >= slots_.size() || slots_[slot].serial != message.serial) {
      slot = take_free_slot();
      slots_[slot].serial = message.serial;
      copy(segment_ + layout_.slot_offset(slot), message.data, message.header.size);
    }
    ++slots_[slot].readers;
    return slot;
  }

  void drop(uint32_t slot) {
    if (--slots_[slot].readers > 0) return;
    slots_[slot].serial = 0;
    free_.push_back(slot);
  }

  // The last one freed comes first, so that few slots are ever touched and those stay in cache.
  uint32_t take_free_slot() {
    if (free_.empty()) {
      if (slots_.size() == layout_.slots()) {
        fail(CONVOKE_ERROR_UNSUPPORTED, "too many ranks share this host");
      }
      free_.push_back(static_cast<uint32_t>(slots_.size()));
      slots_.emplace_back();
    }
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

 private:
  struct Slot {
    uint64_t serial = 0;
    uint32_t readers = 0;
  };

  std::byte* segment_;
  SegmentLayout layout_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> free_;
  std::array<uint32_t, 16> recent_ = {};  // by serial: where that message may be already
};

}  // namespace convoke::shm
