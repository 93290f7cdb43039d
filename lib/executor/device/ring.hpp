#pragma once

#include <algorithm>
#include <deque>
#include <span>

#include "executor/device/engine.hpp"

namespace convoke {

// Hands out slots of a buffer, which come back in the same order. Neighbours in time are neighbours
// in memory, so that the GPU can copy several at once.
class Ring {
 public:
  Ring(std::span<std::byte> bytes, DeviceEngine& engine) : bytes_(bytes), engine_(engine) {}

  // Null while there is no room.
  std::byte* take(size_t size) {
    size = round_up(std::max<size_t>(size, 1), kCacheLine);
    // Reclaim only when half full. Asking whether a recent copy is done would launch it before
    // others could join its batch.
    while (2 * (used_ + size) > bytes_.size() && reclaim_oldest()) continue;
    size_t start = 0;
    if (!slots_.empty()) {
      const size_t oldest = slots_.front().start;
      start = slots_.back().end;
      if (start > oldest && start + size > bytes_.size()) start = 0;
      if (start <= oldest && start + size > oldest) return nullptr;
    }
    slots_.push_back({start, start + size});
    used_ += size;
    return bytes_.data() + start;
  }

  // Returns the oldest slot in use. It becomes free once the GPU has done the task `last_use`.
  void give_back(Ticket last_use = 0) { last_uses_.push_back(last_use); }

 private:
  struct Slot {
    size_t start;
    size_t end;
  };

  bool reclaim_oldest() {
    if (last_uses_.empty() || !engine_.done(last_uses_.front())) return false;
    used_ -= slots_.front().end - slots_.front().start;
    slots_.pop_front();
    last_uses_.pop_front();
    return true;
  }

  std::span<std::byte> bytes_;
  DeviceEngine& engine_;
  size_t used_ = 0;
  std::deque<Slot> slots_;
  std::deque<Ticket> last_uses_;  // of the first slots
};

}  // namespace convoke
