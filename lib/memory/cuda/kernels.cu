// The kernels. They tell the host how far they are through pinned memory, so that it need not call
// the driver to find out. The simulated driver compiles this file for the host.
#include <cstring>

#include "memory/cuda/collective.cuh"

namespace convoke::cuda {

CONVOKE_INLINE Share grid_share() {
  return {size_t{blockIdx.x} * blockDim.x + threadIdx.x, size_t{gridDim.x} * blockDim.x};
}

// On return, all that the block has written is visible wherever thread 0's next write is.
CONVOKE_INLINE void publish_block() {
  __syncthreads();
  if (threadIdx.x == 0) __threadfence_system();
}

// Performs one task. The last block to end writes `ticket`, and leaves `blocks_ended` at zero.
extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    convoke_perform(const __grid_constant__ DeviceTask task, unsigned* blocks_ended,
                    uint64_t* finished, uint64_t ticket) {
  perform(reachable(task), grid_share());
  publish_block();
  if (threadIdx.x == 0 && atomicInc(blocks_ended, gridDim.x - 1) == gridDim.x - 1) {
    __threadfence_system();
    store_release(finished, ticket);
  }
}

// Gives 0 once the order has come, or else the mailbox's ending.
CONVOKE_INLINE uint64_t await_order(const Mailbox* mailbox, uint64_t order) {
  while (load_acquire(&mailbox->posted) < order) {
    const uint64_t ending = load_acquire(&mailbox->ending);
    if ((ending & Mailbox::kReleased) != 0) {
      return load_acquire(&mailbox->posted) >= order ? 0 : ending;
    }
    __nanosleep(200);
  }
  return 0;
}

CONVOKE_INLINE void poison_outputs(const Mailbox* mailbox) {
  for (const Output* output = mailbox->outputs; output != nullptr; output = output->next) {
    fill_bytes(reachable(output->data, output->bytes), kPoisonByte, output->bytes, grid_share());
  }
  publish_block();
}

CONVOKE_INLINE void await_end_of(const Mailbox* other) {
  for (uint64_t block = 0; block < other->blocks; ++block) {
    while (load_acquire(&other->finished[block]) != Mailbox::kGone) __nanosleep(1000);
  }
}

// Holds its stream, and performs the mailbox's orders, until it is released.
extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2) convoke_serve(Mailbox* mailbox) {
  __shared__ DeviceTask task;
  __shared__ uint64_t ending;
  for (uint64_t order = 2;; ++order) {
    if (threadIdx.x == 0) {
      store_release(&mailbox->finished[blockIdx.x], order - 1);
      // Either the host sees that this has begun, or this sees the host's order to poison.
      if (order == 2) __threadfence_system();
      ending = await_order(mailbox, order);
    }
    __syncthreads();
    if (ending != 0) break;
    for (size_t word = threadIdx.x; word < sizeof task / sizeof(uint64_t); word += blockDim.x) {
      const uint64_t bits = reinterpret_cast<const volatile uint64_t*>(&mailbox->task)[word];
      memcpy(reinterpret_cast<char*>(&task) + word * sizeof bits, &bits, sizeof bits);
    }
    __syncthreads();
    perform(reachable(task), grid_share());
    publish_block();
  }
  if ((ending & Mailbox::kPoisons) != 0) poison_outputs(mailbox);
  if (threadIdx.x != 0) return;
  if ((ending & Mailbox::kFollows) != 0) await_end_of(mailbox->followed);
  store_release(&mailbox->finished[blockIdx.x], Mailbox::kGone);
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 1)
    convoke_collective(const __grid_constant__ KernelCollective call) {
  __shared__ CollectiveBlock::Shared shared;
  CollectiveBlock(call, shared).run();
}

}  // namespace convoke::cuda
