// The kernels. They tell the host how far they are through pinned memory, so that it need not call
// the driver to find out. The simulated driver compiles this file for the host.
#include "memory/cuda/collective.cuh"
#include "memory/cuda/serve.cuh"

namespace convoke::cuda {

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

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    convoke_serve(Mailbox* mailbox, Relay* relay, uint64_t origin) {
  __shared__ ServingBlock::Shared shared;
  ServingBlock(mailbox, relay, origin, shared).run();
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2)
    convoke_collective(const __grid_constant__ KernelCollective call) {
  __shared__ CollectiveBlock::Shared shared;
  CollectiveBlock(call, shared).run();
}

}  // namespace convoke::cuda
