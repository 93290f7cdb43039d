#include "bench/gpu_memory.hpp"

#include "comm.hpp"
#include "memory/cuda/driver.hpp"

namespace convoke::tool {
namespace {

int host_of(convoke_comm* comm, int rank) {
  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  require(convoke_comm_peer_info(comm, rank, &peer));
  return peer.host;
}

}  // namespace

void choose_gpu(convoke_comm* comm) {
  const int rank = convoke_comm_rank(comm);
  int earlier_here = 0;
  for (int other = 0; other < rank; ++other) {
    if (host_of(comm, other) == host_of(comm, rank)) ++earlier_here;
  }
  int gpus = 0;
  cuda::check(cuda::driver().device_count(&gpus), "count the GPUs");
  cuda::check(cuda::driver().push_context(cuda::primary_context(earlier_here % gpus)), "use a GPU");
}

GpuBuffer allocate_on_gpu(size_t bytes) {
  void* buffer = nullptr;
  require(convoke_buffer_allocate(CONVOKE_MEMORY_DEVICE, bytes, &buffer));
  return {static_cast<std::byte*>(buffer), convoke_buffer_free};
}

void copy_with_gpu(std::byte* to, const std::byte* from, size_t bytes) {
  using namespace cuda;
  if (bytes == 0) return;
  cuda::check(driver().copy(address_of(to), address_of(from), bytes, nullptr), "copy a buffer");
  cuda::check(driver().synchronize_stream(nullptr), "copy a buffer");
}

}  // namespace convoke::tool
