// Payload slots that all of a rank's peers can read, so that a message to several is copied once.
// The slab only saves copies: a pair that cannot use it, or finds it full, uses its own slots.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "os/shared_memory.hpp"
#include "transports/shm/segment.hpp"

namespace convoke::shm {

class Slab {
 public:
  static constexpr uint32_t kSlots = 16;

  Slab(size_t slot_bytes, int numa_node) : slot_bytes_(slot_bytes), numa_node_(numa_node) {}

  // It is made on first need. Empty if that failed.
  const os::Descriptor& segment();

  // Returns a slot that holds the message's payload, and counts one more reader of it. Nothing if
  // there is no room.
  std::optional<uint32_t> hold(const Message& message);

  void drop(uint32_t slot) {
    if (--slots_[slot].readers > 0) return;
    slots_[slot].serial = 0;
    free_.push_back(slot);
  }

 private:
  struct Slot {
    uint64_t serial = 0;
    uint32_t readers = 0;
  };

  void create();

  const size_t slot_bytes_;
  const int numa_node_;
  bool is_tried_ = false;
  os::Descriptor segment_;
  os::Mapping mapping_;
  std::array<Slot, kSlots> slots_;
  std::vector<uint32_t> free_;  // the last one freed is taken first, while it is still in cache
};

}  // namespace convoke::shm
