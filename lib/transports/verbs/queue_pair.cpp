#include "transports/verbs/queue_pair.hpp"

#include <array>
#include <cstring>

#include "base/time.hpp"

namespace convoke::verbs {
namespace {

// The send queue's depth. For each credit it has room for a frame, a write and a grant. The last
// quarter is for credit frames and for requests whose completion has not been seen.
constexpr uint32_t kDepth = 4 * kCredits;

// Only a completion frees places in the send queue.
constexpr Ticket kMostUnsignalled = kCredits / 2;

// Most devices refuse a size that they cannot give. Omni-Path accepts any, and grants none.
constexpr uint32_t kInlineSizes[] = {220, 96, kGrantBytes, 0};

// A link is given up after 7 tries of 4.096 µs × 2¹⁵ each, which is about 1 s. If it was only slow,
// the pair connects over it again. Soft-RoCE would take a count of 7 to mean for ever, as every
// device does for a receiver that is not ready.
constexpr uint8_t kAckTimeout = 15;
constexpr uint8_t kRetries = 6;
constexpr uint8_t kRetryForEver = 7;
constexpr uint8_t kNotReadyDelay = 12;  // 0.64 ms
constexpr uint8_t kHopLimit = 255;
constexpr uint32_t kPacketNumbers = 1 << 24;

ibv_sge part_of(std::span<const std::byte> bytes, uint32_t key = 0) {
  return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()), key};
}

ibv_ah_attr route(const Port& from, const PortAddress& to) {
  return {.grh = {.dgid = std::bit_cast<ibv_gid>(to.gid),
                  .sgid_index = from.gid_index,
                  .hop_limit = kHopLimit,
                  .traffic_class = from.traffic_class},
          .dlid = to.lid,
          .sl = from.service_level,
          .is_global = from.address.needs_global_route || to.needs_global_route ||
                       !share_subnet(from.address, to),
          .port_num = from.number};
}

}  // namespace

QueuePair::QueuePair(Rail& rail)
    : rail_(rail), completions_(rail.create_completion_queue(kDepth, fatal_event_)) {
  create();
  // The first packet sequence number comes from the clock, so that late packets for an earlier
  // queue pair of the same number are rejected.
  id_ = {pair_->qp_num,
         static_cast<uint32_t>(Clock::now().time_since_epoch().count() % kPacketNumbers)};
  note(move_to(IBV_QPS_INIT,
               {.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                .pkey_index = rail.port().partition_index,
                .port_num = rail.port().number},
               IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT));
  if (most_inline_ < kGrantBytes) {
    frame_copies_ = pages_for_device(kDepth * kGrantBytes);
    frame_memory_ = rail.device().register_buffers({frame_copies_.data(), frame_copies_.size()}, 0);
  }
  if (rail.shared_queue() == nullptr)
    own_slots_.emplace(rail.device(), pair_.get()).add_slots(kOwnSlots);
  rail.subscribe(id_.number, arrivals_);
}

void QueuePair::create() {
  const bool shares = rail_.shared_queue() != nullptr;
  for (const uint32_t size : kInlineSizes) {
    ibv_qp_init_attr wanted = {.qp_context = &fatal_event_,
                               .send_cq = completions_.get(),
                               .recv_cq = rail_.receive_completions(),
                               .srq = rail_.shared_queue(),
                               .cap = {.max_send_wr = kDepth,
                                       .max_recv_wr = shares ? 0 : uint32_t{kOwnSlots},
                                       .max_send_sge = 2,
                                       .max_recv_sge = shares ? 0U : 1U,
                                       .max_inline_data = size},
                               .qp_type = IBV_QPT_RC};
    pair_.reset(ibv().create_qp(rail_.device().domain(), &wanted));
    most_inline_ = std::min(size, wanted.cap.max_inline_data);
    if (pair_) return;
  }
  rail_.device().fail_to("make a reliable queue pair", errno);
}

// On RoCE the kernel resolves the peer's Ethernet address during the move to RTR, so a missing
// route fails there. It waits only a second, which is too short for ARP while a large job starts,
// so a timeout is tried again.
void QueuePair::connect(const PortAddress& port, QueuePairId peer, bool is_last_try) {
  const Port& own = rail_.port();
  const int error = move_to(IBV_QPS_RTR,
                            {.path_mtu = static_cast<ibv_mtu>(std::min(own.address.mtu, port.mtu)),
                             .rq_psn = peer.first_packet % kPacketNumbers,
                             .dest_qp_num = peer.number,
                             .ah_attr = route(own, port),
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = kNotReadyDelay},
                            IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (error == ETIMEDOUT && !is_last_try) return;
  note(error);
  note(move_to(IBV_QPS_RTS,
               {.sq_psn = id_.first_packet,
                .max_rd_atomic = 1,
                .timeout = kAckTimeout,
                .retry_cnt = kRetries,
                .rnr_retry = kRetryForEver},
               IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                   IBV_QP_RNR_RETRY));
  is_connected_ = fault_.empty();
  speed_ = speed_between(own.address, port);
}

int QueuePair::move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  return ibv().modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE);
}

void QueuePair::note(int error) {
  if (error != 0 && fault_.empty()) fault_ = explain(error);
}

void QueuePair::probe(Source page) {
  ibv_sge part = part_of(page.bytes, page.key);
  post({.opcode = IBV_WR_SEND_WITH_IMM}, {&part, 1}, true);
}

Ticket QueuePair::send_inline(const Frame& frame, std::span<const std::byte> payload, bool signal) {
  if (const size_t size = sizeof frame + payload.size(); size > most_inline_) {
    std::byte* copy = frame_copies_.data() + posted_ % kDepth * kGrantBytes;
    std::memcpy(copy, &frame, sizeof frame);
    std::ranges::copy(payload, copy + sizeof frame);
    return send({{copy, size}, frame_memory_->lkey}, signal);
  }
  ibv_sge parts[] = {part_of(std::as_bytes(std::span(&frame, 1))), part_of(payload)};
  return post({.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE},
              {parts, payload.empty() ? 1U : 2U}, signal);
}

Ticket QueuePair::send(Source frame, bool signal) {
  ibv_sge part = part_of(frame.bytes, frame.key);
  return post({.opcode = IBV_WR_SEND}, {&part, 1}, signal);
}

Ticket QueuePair::write(Source source, uint64_t address, uint32_t key, uint32_t immediate) {
  ibv_sge part = part_of(source.bytes, source.key);
  ibv_send_wr request = {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM};
  request.imm_data = immediate;
  request.wr.rdma = {address, key};
  return post(request, {&part, 1}, true);
}

Ticket QueuePair::post(ibv_send_wr request, std::span<ibv_sge> parts, bool signal) {
  request.wr_id = ++posted_;
  request.sg_list = parts.data();
  request.num_sge = static_cast<int>(parts.size());
  if (signal || posted_ - signalled_ >= kMostUnsignalled) {
    request.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = posted_;
  }
  if (pair_ && fault_.empty()) {
    ibv_send_wr* refused = nullptr;
    note(ibv_post_send(pair_.get(), &request, &refused));
  }
  return posted_;
}

void QueuePair::poll() {
  if (!pair_) return;
  rail_.poll();
  std::array<ibv_wc, kDepth> completions;
  const int count = ibv_poll_cq(completions_.get(), completions.size(), completions.data());
  if (count < 0) fault_ = "its completion queue has failed";
  for (int i = 0; i < count && fault_.empty(); ++i) {
    if (completions[i].status == IBV_WC_SUCCESS) {
      completed_ = completions[i].wr_id;
    } else {
      fault_ = ibv().wc_status_str(completions[i].status);
    }
  }
  for (const char* event : {fatal_event_.load(), rail_.fault()}) {
    if (event != nullptr && fault_.empty()) fault_ = event;
  }
}

void QueuePair::request_completion_event() {
  if (pair_) ibv_req_notify_cq(completions_.get(), 0);
}

// Some drivers drop a destroyed queue pair's receive completions, and with them slots of the shared
// queue. Others keep them, so the rail is polled both before and after.
void QueuePair::stop() {
  if (!pair_) return;
  if (own_slots_) own_slots_->stop();
  move_to(IBV_QPS_ERR, {}, 0);
  rail_.poll();
  pair_.reset();
  rail_.poll();
  rail_.unsubscribe(id_.number);
}

}  // namespace convoke::verbs
