#include "transports/verbs/rail.hpp"

#include <fcntl.h>

#include <array>

namespace convoke::verbs {
namespace {

// When all are full, the devices hold senders back until this rank polls.
constexpr size_t kSlots = 2 * kCredits;
constexpr size_t kSlotBytes = round_up(sizeof(Frame) + kLargestEager, kCacheLine);

}  // namespace

void Parcel::Repost::operator()(std::byte* slot) const { rail->post(slot); }

Rail::Rail(Port port, const Arena& inbound, const Arena& outbound)
    : port_(std::move(port)),
      slots_(pages_for_device(kSlots * kSlotBytes)),
      slots_memory_(
          device().register_buffers({slots_.data(), slots_.size()}, IBV_ACCESS_LOCAL_WRITE)),
      inbound_(device().register_buffers(inbound.bytes(),
                                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)),
      outbound_(device().register_buffers(outbound.bytes(), IBV_ACCESS_LOCAL_WRITE)),
      notices_(
          device().own(ibv().create_comp_channel(device().context()), "make a completion channel")),
      hidden_notices_(notices()),
      receipts_(create_completion_queue(kSlots)) {
  ::fcntl(notices(), F_SETFL, O_NONBLOCK);
  ibv_srq_init_attr wanted = {.attr = {.max_wr = kSlots, .max_sge = 1}};
  ring_ = device().own(ibv().create_srq(device().domain(), &wanted), "make a shared receive queue");
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (const int error = post(slots_.data() + slot * kSlotBytes)) {
      device().fail_to("post a receive", error);
    }
  }
}

Owned<ibv_cq> Rail::create_completion_queue(int size) const {
  return device().own(ibv().create_cq(device().context(), size, nullptr, notices_.get(), 0),
                      "make a completion queue");
}

void Rail::poll() {
  std::array<ibv_wc, kSlots> receipts;
  const int count = ibv_poll_cq(receipts_.get(), receipts.size(), receipts.data());
  for (int i = 0; i < count; ++i) deliver(receipts[i]);
}

void Rail::deliver(const ibv_wc& receipt) {
  --posted_;
  Parcel::Slot slot(reinterpret_cast<std::byte*>(receipt.wr_id), {this});
  const auto subscriber = subscribers_.find(receipt.qp_num);
  // A receive that fails also fails its send, and the sender then closes the pair.
  if (receipt.status != IBV_WC_SUCCESS || subscriber == subscribers_.end()) return;

  Arrivals& arrivals = *subscriber->second;
  const bool is_probe = (receipt.wc_flags & IBV_WC_WITH_IMM) != 0;
  if (receipt.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    arrivals.writes.push_back(receipt.imm_data);
  } else if (is_probe) {
    return;
  } else if (posted_ >= kSlots / 2) {
    arrivals.frames.emplace_back(std::move(slot), receipt.byte_len);
  } else {
    // Messages that nobody wants yet must not keep out the one that is awaited.
    arrivals.frames.emplace_back(std::span(slot.get(), receipt.byte_len));
  }
}

int Rail::post(std::byte* slot) {
  ibv_sge part = {reinterpret_cast<uintptr_t>(slot), kSlotBytes, slots_memory_->lkey};
  ibv_recv_wr request = {.wr_id = part.addr, .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int error = ibv_post_srq_recv(ring_.get(), &request, &refused);
  if (error == 0) ++posted_;
  return error;
}

void Rail::clear_notices() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv().get_cq_event(notices_.get(), &queue, &context) == 0) ibv().ack_cq_events(queue, 1);
}

}  // namespace convoke::verbs
