// The posted buffers, or slots, that receive frames. A write with an immediate uses up a slot too.
#pragma once

#include <deque>
#include <memory>
#include <variant>
#include <vector>

#include "transports/verbs/arena.hpp"
#include "transports/verbs/device.hpp"

namespace convoke::verbs {

class ReceiveQueue {
 public:
  struct Slot {
    ReceiveQueue* queue;
    std::byte* data;
    uint32_t key;
  };
  struct Repost {
    void operator()(Slot* slot) const { slot->queue->post(*slot); }
  };
  using FilledSlot = std::unique_ptr<Slot, Repost>;

  // What the slots are posted to. It is nothing once that has been destroyed.
  using Owner = std::variant<std::monostate, ibv_srq*, ibv_qp*>;

  ReceiveQueue(const Device& device, Owner owner) : device_(device), owner_(owner) {}
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;

  void add_slots(size_t count);
  void stop() { owner_ = {}; }

  // The slot that a completion is for.
  static FilledSlot take(const ibv_wc& completion);

  size_t size() const { return slots_.size(); }
  size_t posted() const { return posted_; }

 private:
  struct Chunk {
    os::Mapping pages;
    Owned<ibv_mr> memory;
  };

  int post(Slot& slot);

  const Device& device_;
  Owner owner_;
  std::vector<Chunk> chunks_;
  std::deque<Slot> slots_;
  size_t posted_ = 0;
};

// A frame that has come. It holds its slot, or else a copy.
class ReceivedFrame {
 public:
  ReceivedFrame() = default;
  ReceivedFrame(ReceiveQueue::FilledSlot slot, size_t size);

  std::span<const std::byte> bytes() const { return {slot_ ? slot_->data : copy_.data(), size_}; }

 private:
  ReceiveQueue::FilledSlot slot_;
  std::vector<std::byte> copy_;
  size_t size_ = 0;
};

}  // namespace convoke::verbs
