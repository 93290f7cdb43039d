// libibverbs, loaded on demand. Its header's inline functions for posting, polling and requesting
// notification go through the device's own table, and so need no symbol. All others must come from
// here.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>

#include "os/descriptor.hpp"

namespace convoke::verbs {

struct Library {
  Library();

  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  decltype(&ibv_query_port) query_port;
  decltype(&_ibv_query_gid_table) query_gid_table;
  decltype(&ibv_query_pkey) query_pkey;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  decltype(&ibv_reg_mr_iova2) reg_mr_iova2;
  decltype(&ibv_reg_dmabuf_mr) reg_dmabuf_mr;  // null before rdma-core 34
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;
  decltype(&ibv_create_srq) create_srq;
  decltype(&ibv_destroy_srq) destroy_srq;
  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_destroy_qp) destroy_qp;
  decltype(&ibv_get_async_event) get_async_event;
  decltype(&ibv_ack_async_event) ack_async_event;
  decltype(&ibv_event_type_str) event_type_str;
  decltype(&ibv_port_state_str) port_state_str;
  decltype(&ibv_wc_status_str) wc_status_str;
};

// Throws if it cannot be loaded.
const Library& ibv();

// A forked child leaves its parent's objects alone.
class Destroy {
 public:
  template <class Object>
  void operator()(Object* object) const {
    if (fork_generation_ == os::fork_generation()) destroy(object);
  }

 private:
  static void destroy(ibv_context* context) { ibv().close_device(context); }
  static void destroy(ibv_pd* domain) { ibv().dealloc_pd(domain); }
  static void destroy(ibv_mr* memory) { ibv().dereg_mr(memory); }
  static void destroy(ibv_comp_channel* channel) { ibv().destroy_comp_channel(channel); }
  static void destroy(ibv_cq* queue) { ibv().destroy_cq(queue); }
  static void destroy(ibv_srq* queue) { ibv().destroy_srq(queue); }
  static void destroy(ibv_qp* pair) { ibv().destroy_qp(pair); }

  uint32_t fork_generation_ = os::fork_generation();
};

template <class Object>
using Owned = std::unique_ptr<Object, Destroy>;

// Whether the memlock limit is the likely cause of this errno value.
bool is_memlock(int error);

// An errno value's meaning, with the cure where that is the memlock limit.
std::string explain(int error);

}  // namespace convoke::verbs
