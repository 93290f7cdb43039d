// The two kernels. They tell the host how far they are through pinned memory, so that it need not
// call the driver to find out. The simulated driver compiles this file for the host.
#include <cstring>

#include "memory/cuda/fold.hpp"

using convoke::cuda::kThreadsPerBlock;
using convoke::cuda::Mailbox;
using convoke::cuda::Work;

// The simulated driver has its own versions of these.
#ifdef __CUDACC__
CONVOKE_INLINE const Work& reachable(const Work& work) { return work; }

// Acquiring also drops what this multiprocessor has cached of memory that others have written.
CONVOKE_INLINE uint64_t load_from_host(const uint64_t* word) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

CONVOKE_INLINE void store_to_host(uint64_t* word, uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}
#endif

// On return, all that the block has written is visible wherever thread 0's next write is.
CONVOKE_INLINE void perform_in_block(const Work& work) {
  convoke::cuda::perform(reachable(work), {size_t{blockIdx.x} * blockDim.x + threadIdx.x,
                                           size_t{gridDim.x} * blockDim.x});
  __syncthreads();
  if (threadIdx.x == 0) __threadfence_system();
}

// Performs one Work. The last block to end writes `ticket`, and leaves `blocks_ended` at zero.
extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    convoke_perform(const __grid_constant__ Work work, unsigned* blocks_ended, uint64_t* finished,
                    uint64_t ticket) {
  perform_in_block(work);
  if (threadIdx.x == 0 && atomicInc(blocks_ended, gridDim.x - 1) == gridDim.x - 1) {
    __threadfence_system();
    store_to_host(finished, ticket);
  }
}

// False if the order will never come.
CONVOKE_INLINE bool await_order(const Mailbox* mailbox, uint64_t order) {
  while (load_from_host(&mailbox->posted) < order) {
    if (load_from_host(&mailbox->released) != 0) return load_from_host(&mailbox->posted) >= order;
    __nanosleep(200);
  }
  return true;
}

// Holds its stream, and performs the mailbox's orders, until it is released.
extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2) convoke_serve(Mailbox* mailbox) {
  __shared__ Work work;
  __shared__ bool has_order;
  for (uint64_t order = 2;; ++order) {
    if (threadIdx.x == 0) {
      store_to_host(&mailbox->finished[blockIdx.x], order - 1);
      has_order = await_order(mailbox, order);
    }
    __syncthreads();
    if (!has_order) break;
    for (size_t word = threadIdx.x; word < sizeof work / sizeof(uint64_t); word += blockDim.x) {
      const uint64_t bits = reinterpret_cast<const volatile uint64_t*>(&mailbox->work)[word];
      memcpy(reinterpret_cast<char*>(&work) + word * sizeof bits, &bits, sizeof bits);
    }
    __syncthreads();
    perform_in_block(work);
  }
  if (threadIdx.x == 0) store_to_host(&mailbox->finished[blockIdx.x], Mailbox::kGone);
}
