#include "transports/verbs/receive_queue.hpp"

#include "transports/verbs/frame.hpp"

namespace convoke::verbs {
namespace {

constexpr size_t kSlotBytes = round_up(sizeof(Frame) + kLargestEager, kCacheLine);

}  // namespace

void ReceiveQueue::add_slots(size_t count) {
  Chunk fresh = {pages_for_device(count * kSlotBytes)};
  fresh.memory =
      device_.register_buffers({fresh.pages.data(), fresh.pages.size()}, IBV_ACCESS_LOCAL_WRITE);
  const Chunk& chunk = chunks_.emplace_back(std::move(fresh));
  for (size_t i = 0; i < count; ++i) {
    slots_.push_back({this, chunk.pages.data() + i * kSlotBytes, chunk.memory->lkey});
    if (const int error = post(slots_.back())) device_.fail_to("post a receive", error);
  }
}

ReceiveQueue::FilledSlot ReceiveQueue::take(const ibv_wc& completion) {
  FilledSlot slot(reinterpret_cast<Slot*>(completion.wr_id));
  --slot->queue->posted_;
  return slot;
}

int ReceiveQueue::post(Slot& slot) {
  ibv_sge part = {reinterpret_cast<uintptr_t>(slot.data), kSlotBytes, slot.key};
  ibv_recv_wr request = {
      .wr_id = reinterpret_cast<uintptr_t>(&slot), .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  int error = ENOTCONN;
  if (ibv_srq** shared = std::get_if<ibv_srq*>(&owner_)) {
    error = ibv_post_srq_recv(*shared, &request, &refused);
  } else if (ibv_qp** own = std::get_if<ibv_qp*>(&owner_)) {
    error = ibv_post_recv(*own, &request, &refused);
  }
  if (error == 0) ++posted_;
  return error;
}

// Once half of the slots are in use, a frame is copied and its slot is posted again. Otherwise
// unexpected messages could fill every slot, and block the one that a receive waits for.
ReceivedFrame::ReceivedFrame(ReceiveQueue::FilledSlot slot, size_t size) : size_(size) {
  if (slot->queue->posted() >= slot->queue->size() / 2) {
    slot_ = std::move(slot);
  } else {
    copy_.assign(slot->data, slot->data + size);
  }
}

}  // namespace convoke::verbs
