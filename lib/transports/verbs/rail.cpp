#include "transports/verbs/rail.hpp"

#include <fcntl.h>

#include <array>

#include "base/log.hpp"

namespace convoke::verbs {
namespace {

// When all slots are full, the devices hold senders back until this rank polls. So the shared queue
// doubles whenever it runs low.
constexpr size_t kFirstSharedSlots = 2 * kCredits;
constexpr size_t kMostSharedSlots = 1024;

}  // namespace

Rail::Rail(Port port, int ranks, const Arena& inbound, const Arena& outbound)
    : port_(std::move(port)),
      inbound_(device().register_buffers(inbound.bytes(),
                                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)),
      outbound_(device().register_buffers(outbound.bytes(), IBV_ACCESS_LOCAL_WRITE)),
      completion_events_(
          device().own(ibv().create_comp_channel(device().context()), "make a completion channel")),
      hidden_events_(completion_events()) {
  ::fcntl(completion_events(), F_SETFL, O_NONBLOCK);
  create_receive_queues(ranks);
}

void Rail::create_receive_queues(int ranks) {
  const ibv_device_attr& limits = device().limits();
  most_slots_ =
      std::min<size_t>(may_pin_freely() ? kMostSharedSlots : kFirstSharedSlots, limits.max_srq_wr);
  if (limits.max_srq > 0 && most_slots_ >= kFirstSharedSlots) {
    ibv_srq_init_attr wanted = {&fault_,
                                {.max_wr = static_cast<uint32_t>(most_slots_), .max_sge = 1}};
    shared_queue_.reset(ibv().create_srq(device().domain(), &wanted));
    if (!shared_queue_ && errno != EOPNOTSUPP)
      device().fail_to("make a shared receive queue", errno);
  }
  if (shared_queue_) {
    shared_slots_.emplace(device(), shared_queue()).add_slots(kFirstSharedSlots);
  } else {
    most_slots_ = std::min<size_t>(ranks * kMostPathsOnRail * kOwnSlots, limits.max_cqe);
  }
  receive_completions_ = create_completion_queue(most_slots_, fault_);
}

std::string Rail::obstacle(const RdmaOptions& options) {
  port_.refresh(options);
  if (fault() != nullptr) return text("{} has failed: {}", port_.report.name, fault());
  if (!shared_queue_ && (subscribers_.size() + kMostPathsOnRail) * kOwnSlots > most_slots_) {
    return text("{} has no shared receive queue, and no room for more peers", port_.report.name);
  }
  return port_.report.problem;
}

Owned<ibv_cq> Rail::create_completion_queue(size_t size, FatalEvent& fault) const {
  return device().own(ibv().create_cq(device().context(), static_cast<int>(size), &fault,
                                      completion_events_.get(), 0),
                      "make a completion queue");
}

// It reads no more than the queue can hold, since peers may go on sending.
void Rail::poll() {
  constexpr int kBatch = 64;
  const size_t posted = shared_slots_ ? shared_slots_->posted() : 0;
  std::array<ibv_wc, kBatch> completions;
  size_t total = 0;
  for (int count = kBatch; count == kBatch && total < most_slots_;) {
    count = std::max(ibv_poll_cq(receive_completions_.get(), kBatch, completions.data()), 0);
    for (int i = 0; i < count; ++i) deliver(completions[i]);
    total += count;
  }
  if (shared_slots_ && total + shared_slots_->size() / 8 > posted) grow_shared_queue();
}

void Rail::deliver(const ibv_wc& completion) {
  const auto subscriber = subscribers_.find(completion.qp_num);
  const bool has_gone = subscriber == subscribers_.end();
  if (has_gone && !shared_queue_) return;  // the queue pair's own slots were freed with it
  ReceiveQueue::FilledSlot slot = ReceiveQueue::take(completion);
  // A receive that fails also fails its send, and the sender then closes the pair.
  if (has_gone || completion.status != IBV_WC_SUCCESS) return;

  Arrivals& arrivals = *subscriber->second;
  const bool is_probe = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    arrivals.writes.push_back(completion.imm_data);
  } else if (!is_probe) {
    arrivals.frames.emplace_back(std::move(slot), completion.byte_len);
  }
}

void Rail::grow_shared_queue() try {
  if (2 * shared_slots_->size() <= most_slots_) shared_slots_->add_slots(shared_slots_->size());
} catch (const Error& error) {
  most_slots_ = shared_slots_->size();
  log(CONVOKE_LOG_DEBUG, "the receive queue stays at {} slots: {}", most_slots_, error.message);
}

void Rail::clear_completion_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (ibv().get_cq_event(completion_events_.get(), &queue, &context) == 0)
    ibv().ack_cq_events(queue, 1);
}

}  // namespace convoke::verbs
