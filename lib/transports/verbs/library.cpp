#include "transports/verbs/library.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <system_error>

#include "base/text.hpp"
#include "os/shared_library.hpp"

namespace convoke::verbs {
namespace {

// Since Linux 5.12, fork copies pinned pages. Older kernels need ibv_fork_init, or copy-on-write
// would give the parent a new page while the device still uses the old one.
void prepare_for_forks(const os::SharedLibrary& library) {
  const auto status =
      reinterpret_cast<decltype(&ibv_is_fork_initialized)>(library.find("ibv_is_fork_initialized"));
  if (status != nullptr && status() != IBV_FORK_DISABLED) return;
  decltype(&ibv_fork_init) fork_init;
  library.load(fork_init, "ibv_fork_init");
  fork_init();
}

rlim_t memlock_limit() {
  rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

}  // namespace

Library::Library() {
  const os::SharedLibrary library("libibverbs.so.1", "it");
  library.load(get_device_list, "ibv_get_device_list");
  library.load(free_device_list, "ibv_free_device_list");
  library.load(open_device, "ibv_open_device");
  library.load(close_device, "ibv_close_device");
  library.load(query_device, "ibv_query_device");
  library.load(query_port, "ibv_query_port");
  library.load(query_gid_table, "_ibv_query_gid_table");
  library.load(query_pkey, "ibv_query_pkey");
  library.load(alloc_pd, "ibv_alloc_pd");
  library.load(dealloc_pd, "ibv_dealloc_pd");
  library.load(reg_mr_iova2, "ibv_reg_mr_iova2");
  library.load(dereg_mr, "ibv_dereg_mr");
  library.load(create_comp_channel, "ibv_create_comp_channel");
  library.load(destroy_comp_channel, "ibv_destroy_comp_channel");
  library.load(create_cq, "ibv_create_cq");
  library.load(destroy_cq, "ibv_destroy_cq");
  library.load(get_cq_event, "ibv_get_cq_event");
  library.load(ack_cq_events, "ibv_ack_cq_events");
  library.load(create_srq, "ibv_create_srq");
  library.load(destroy_srq, "ibv_destroy_srq");
  library.load(create_qp, "ibv_create_qp");
  library.load(modify_qp, "ibv_modify_qp");
  library.load(destroy_qp, "ibv_destroy_qp");
  library.load(get_async_event, "ibv_get_async_event");
  library.load(ack_async_event, "ibv_ack_async_event");
  library.load(event_type_str, "ibv_event_type_str");
  library.load(port_state_str, "ibv_port_state_str");
  library.load(wc_status_str, "ibv_wc_status_str");
  reg_dmabuf_mr = reinterpret_cast<decltype(reg_dmabuf_mr)>(library.find("ibv_reg_dmabuf_mr"));
  prepare_for_forks(library);
}

const Library& ibv() {
  static const Library library;
  return library;
}

// The kernel answers EPERM where the limit is zero.
bool is_memlock(int error) {
  return (error == ENOMEM || error == EPERM) && memlock_limit() != RLIM_INFINITY;
}

std::string explain(int error) {
  if (!is_memlock(error)) return std::generic_category().message(error);
  return text(
      "the memlock limit of {} KiB is too low; raise it with `ulimit -l unlimited`, systemd's "
      "LimitMEMLOCK=infinity or Docker's --ulimit memlock=-1",
      memlock_limit() / 1024);
}

}  // namespace convoke::verbs
