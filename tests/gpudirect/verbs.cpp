// Stands in front of the real libibverbs, by LD_PRELOAD, as a NIC with GPUDirect RDMA would.
// Its features are dma_buf and peermem. Every rank of a job needs it, since it changes remote keys.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <utility>

#include "../rdma/hardware/preload.hpp"
#include "wrapper.hpp"

namespace gpudirect {
namespace {

// Soft-RoCE's keys never have this bit. It tells a sender that it writes to a GPU.
constexpr uint32_t kRemoteGpu = 1U << 31;

std::mutex mutex;
auto& routes = *new std::map<std::pair<ibv_pd*, uint32_t>, std::string>;  // by local key

decltype(ibv_context_ops::post_send) real_post_send;

ibv_mr* refuse(int error) {
  errno = error;
  return nullptr;
}

void check_access(int access) {
  constexpr int kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr int kAllowed = kRemoteChanges | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                           IBV_ACCESS_RELAXED_ORDERING;
  demand((access & ~kAllowed) == 0, "device memory does not allow this access");
  demand((access & kRemoteChanges) == 0 || (access & IBV_ACCESS_LOCAL_WRITE) != 0,
         "remote writes need local write access");
}

// Work requests name the pages by their address on the device.
ibv_mr* register_pages(ibv_pd* domain, void* pages, size_t length, uint64_t iova, int access,
                       const char* route) {
  check_access(access);
  ibv_mr* memory = REAL_VERB(ibv_reg_mr_iova2, "1.8")(domain, pages, length, iova, access);
  demand(memory != nullptr, "the real library cannot register the backing pages");
  demand((memory->rkey & kRemoteGpu) == 0, "the real library's keys have no bit to spare");
  memory->rkey |= kRemoteGpu;
  const std::lock_guard lock(mutex);
  routes[{domain, memory->lkey}] = route;
  return memory;
}

std::string route_of(ibv_pd* domain, uint32_t key) {
  const std::lock_guard lock(mutex);
  const auto found = routes.find({domain, key});
  demand(found != routes.end(), "device memory is sent without its local key");
  return found->second;
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  demand(request->next == nullptr, "the wrapper takes one work request at a time");
  ibv_send_wr plain = *request;
  const bool writes =
      plain.opcode == IBV_WR_RDMA_WRITE || plain.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  const bool to_gpu = writes && (plain.wr.rdma.rkey & kRemoteGpu) != 0;
  if (to_gpu) plain.wr.rdma.rkey &= ~kRemoteGpu;

  for (const ibv_sge& part : std::span(plain.sg_list, plain.num_sge)) {
    if (to_gpu) tally.add("written to a GPU", part.length);
    if (!is_on_gpu(reinterpret_cast<void*>(part.addr))) continue;
    demand((plain.send_flags & IBV_SEND_INLINE) == 0, "device memory is sent inline");
    tally.add("sent by " + route_of(pair->pd, part.lkey), part.length);
  }
  const int error = real_post_send(pair, &plain, refused);
  if (error != 0) *refused = request;
  return error;
}

}  // namespace
}  // namespace gpudirect

using namespace gpudirect;

GPUDIRECT_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  intercept(context->ops.post_send, post_send, real_post_send);
  return REAL_VERB(ibv_alloc_pd, "1.1")(context);
}

// Without peermem the kernel itself refuses device memory, as it would a real GPU's.
GPUDIRECT_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                          unsigned access) {
  if (!is_on_gpu(addr) || !has("peermem"))
    return REAL_VERB(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
  return register_pages(pd, backing_of(addr, length), length, iova, static_cast<int>(access),
                        "peermem");
}

// The pages come from the descriptor and the offset alone, so a mistake in either spoils the data.
// They stay mapped until the process ends.
GPUDIRECT_EXPORT ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length,
                                           uint64_t iova, int fd, int access) {
  if (!has("dma_buf")) return refuse(EOPNOTSUPP);
  struct stat buffer = {};
  demand(fstat(fd, &buffer) == 0, "a dma-buf's descriptor is not open");
  const auto size = static_cast<size_t>(buffer.st_size);
  demand(length > 0 && offset <= size && length <= size - offset,
         "a registration lies outside its dma-buf");
  demand(offset % getpagesize() == iova % getpagesize(),
         "iova and offset lie at different places in a page");
  backing_of(reinterpret_cast<void*>(iova), length);

  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  demand(pages != MAP_FAILED, "a descriptor is no dma-buf");
  return register_pages(pd, static_cast<std::byte*>(pages) + offset, length, iova, access,
                        "dma-buf");
}
