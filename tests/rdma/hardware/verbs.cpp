// Makes Soft-RoCE behave as some real devices do, and counts what is asked of it.
//
//   HARDWARE  the quirks, with commas between:
//     no_inline   a queue pair is granted no inline data, whatever it asks for (Omni-Path)
//     no_srq      there are no shared receive queues (Intel E810, AMD Pollara)
//     slow_arp    a queue pair's first four tries to connect time out
//     slow_rxe0   that device's port is a quarter as fast as the others
//     partitions  the table of partitions is 0xffff, 0x0002, 0x8002
//     long_path   no write completes until 32 have been in flight at once
//     broken_cq   after some writes, a completion queue stops, and only an event says so
//
// At exit it prints its figures: "hardware: traffic class 106".
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "preload.hpp"

namespace {

constexpr std::array<uint16_t, 3> kPartitions = {0xffff, 0x0002, 0x8002};
constexpr int kTimeouts = 4;
constexpr size_t kWritesOnLongPath = 32;
constexpr size_t kWritesBeforeBreak = 6;

bool has(const std::string& quirk) {
  const char* quirks = std::getenv("HARDWARE");
  return (std::string(",") + (quirks != nullptr ? quirks : "") + ",").find("," + quirk + ",") !=
         std::string::npos;
}

struct Write {
  uint64_t id;
  size_t bytes;
};

// It is never destroyed, since the program's exit handlers may still use the device.
struct State {
  std::mutex mutex;
  std::map<std::string, size_t> figures = {{"bytes written from a copy", 0},
                                           {"strictly ordered registrations", 0}};
  ibv_context_ops real = {};
  std::map<ibv_qp*, int> tries;
  std::set<std::pair<ibv_pd*, uint32_t>> copy_keys;
  std::set<ibv_qp*> writers;
  std::map<ibv_cq*, std::deque<Write>> in_flight;
  size_t bytes_in_flight = 0;
  size_t writes_in_flight = 0;
  ibv_cq* broken = nullptr;
  std::map<ibv_context*, int> real_event_fds;
}& state = *new State;

using Lock = std::lock_guard<std::mutex>;

[[gnu::destructor]] void print_figures() {
  if (state.real_event_fds.empty()) return;  // a helper program, which has opened no device
  for (const auto& [what, figure] : state.figures)
    std::printf("hardware: %s %zu\n", what.c_str(), figure);
}

// The kernel must be given its own descriptor for a new queue's events, and not the stand-in.
auto* create(ibv_context* context, auto make) {
  const Lock lock(state.mutex);
  const int stand_in = std::exchange(context->async_fd, state.real_event_fds.at(context));
  auto* queue = make();
  context->async_fd = stand_in;
  return queue;
}

void note_most(const std::string& what, size_t figure) {
  state.figures[what] = std::max(state.figures[what], figure);
}

void note_write(ibv_qp* pair, const ibv_send_wr& request) {
  const ibv_sge& source = *request.sg_list;
  state.in_flight[pair->send_cq].push_back({request.wr_id, source.length});
  note_most("most writes in flight", ++state.writes_in_flight);
  note_most("most bytes in flight", state.bytes_in_flight += source.length);
  state.writers.insert(pair);
  note_most("queue pairs that wrote", state.writers.size());
  ++state.figures[std::string("writes on ") + pair->context->device->name];
  if (state.copy_keys.contains({pair->pd, source.lkey}))
    state.figures["bytes written from a copy"] += source.length;
  if (++state.figures["writes"] == kWritesBeforeBreak && has("broken_cq")) {
    state.broken = pair->send_cq;
    eventfd_write(pair->context->async_fd, 1);
  }
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const Lock lock(state.mutex);
  if ((request->send_flags & IBV_SEND_INLINE) != 0 && has("no_inline")) {
    *refused = request;
    return EINVAL;
  }
  if (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) note_write(pair, *request);
  return state.real.post_send(pair, request, refused);
}

int poll_cq(ibv_cq* queue, int most, ibv_wc* completions) {
  const Lock lock(state.mutex);
  if (queue == state.broken) return 0;
  std::deque<Write>& writes = state.in_flight[queue];
  if (!writes.empty() && state.figures["writes"] < kWritesOnLongPath && has("long_path")) return 0;
  const int count = state.real.poll_cq(queue, most, completions);
  for (; count > 0 && !writes.empty() && writes.front().id <= completions[count - 1].wr_id;
       writes.pop_front()) {
    --state.writes_in_flight;
    state.bytes_in_flight -= writes.front().bytes;
  }
  return count;
}

}  // namespace

PRELOAD_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Lock lock(state.mutex);
  if (context->ops.post_send != post_send) state.real = context->ops;
  context->ops.post_send = post_send;
  context->ops.poll_cq = poll_cq;
  state.real_event_fds[context] = context->async_fd;
  if (has("broken_cq")) context->async_fd = eventfd(0, EFD_CLOEXEC);
  return REAL_VERB(ibv_alloc_pd, "1.1")(context);
}

PRELOAD_EXPORT int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int error = REAL_VERB(ibv_query_device, "1.1")(context, device_attr);
  if (has("no_srq")) device_attr->max_srq = device_attr->max_srq_wr = 0;
  return error;
}

PRELOAD_EXPORT int ibv_query_port(ibv_context* context, uint8_t port_num,
                                  _compat_ibv_port_attr* port_attr) {
  const int error = REAL_VERB(ibv_query_port, "1.1")(context, port_num, port_attr);
  auto& facts = *reinterpret_cast<ibv_port_attr*>(port_attr);
  facts.active_speed = 32;  // 25 Gbit/s in each lane
  facts.active_width = has(std::string("slow_") + context->device->name) ? 1 : 2;  // 1 or 4 lanes
  if (has("partitions")) facts.pkey_tbl_len = kPartitions.size();
  return error;
}

PRELOAD_EXPORT int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  if (!has("partitions")) return REAL_VERB(ibv_query_pkey, "1.1")(context, port_num, index, pkey);
  *pkey = htobe16(kPartitions.at(index));
  return 0;
}

// The transport's buffer for copies is the only one that it sends from and that peers cannot write.
PRELOAD_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                        unsigned access) {
  ibv_mr* memory = REAL_VERB(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
  if (memory == nullptr) return nullptr;
  const Lock lock(state.mutex);
  ++state.figures["registrations"];
  if ((access & IBV_ACCESS_RELAXED_ORDERING) == 0)
    ++state.figures["strictly ordered registrations"];
  if ((access & ~IBV_ACCESS_RELAXED_ORDERING) == IBV_ACCESS_LOCAL_WRITE)
    state.copy_keys.emplace(pd, memory->lkey);
  return memory;
}

PRELOAD_EXPORT ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  if (has("no_srq")) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  return create(pd->context, [&] { return REAL_VERB(ibv_create_srq, "1.1")(pd, srq_init_attr); });
}

PRELOAD_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context,
                                     ibv_comp_channel* channel, int comp_vector) {
  return create(context, [&] {
    return REAL_VERB(ibv_create_cq, "1.1")(context, cqe, cq_context, channel, comp_vector);
  });
}

PRELOAD_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp* pair =
      create(pd->context, [&] { return REAL_VERB(ibv_create_qp, "1.1")(pd, qp_init_attr); });
  if (has("no_inline")) qp_init_attr->cap.max_inline_data = 0;
  return pair;
}

PRELOAD_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Lock lock(state.mutex);
  if ((attr_mask & IBV_QP_PKEY_INDEX) != 0) {
    state.figures["partition index"] = std::exchange(attr->pkey_index, 0);
  }
  if ((attr_mask & IBV_QP_AV) != 0) {
    if (has("slow_arp") && ++state.tries[qp] <= kTimeouts) return ETIMEDOUT;
    state.figures["traffic class"] = attr->ah_attr.grh.traffic_class;
    state.figures["service level"] = attr->ah_attr.sl;
    state.figures["GID index"] = attr->ah_attr.grh.sgid_index;
  }
  return REAL_VERB(ibv_modify_qp, "1.1")(qp, attr, attr_mask);
}

PRELOAD_EXPORT int ibv_destroy_cq(ibv_cq* cq) {
  const Lock lock(state.mutex);
  if (cq == state.broken) state.broken = nullptr;
  return REAL_VERB(ibv_destroy_cq, "1.1")(cq);
}

PRELOAD_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (!has("broken_cq")) return REAL_VERB(ibv_get_async_event, "1.1")(context, event);
  if (eventfd_t count = 0; eventfd_read(context->async_fd, &count) != 0) return -1;
  const Lock lock(state.mutex);
  *event = {.element = {.cq = state.broken}, .event_type = IBV_EVENT_CQ_ERR};
  return 0;
}

PRELOAD_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
  if (!has("broken_cq")) REAL_VERB(ibv_ack_async_event, "1.1")(event);
}
