/* A simulated libcuda.so.1, for tests. Its functions are those of cuda.h. Device memory faults when
 * the host touches it, streams run later on threads of their own, and a kernel that reaches memory
 * that it may not ends the process. These variables shape it:
 *
 *   CUDA_LAUNCH_BLOCKING      1 makes a launch return only once its kernel has ended
 *   SIMULATED_CUDA_DEVICES    how many GPUs there are; 2 by default
 *   SIMULATED_CUDA_LAUNCH_MS  how long a launch takes to return, once its kernel is in the stream
 *   SIMULATED_CUDA_SEED       decides how long each operation of each stream is put off
 *   SIMULATED_CUDA_VERSION    the driver's, such as 11080; by default that of cuda.h
 *   SIMULATED_CUDA_WITHOUT    features to leave out, with commas between:
 *                             ipc, peer, rdma, dma_buf, write_ordering
 *
 * A dma-buf is a memfd that holds the allocation's pages. Its range must start the allocation. */
#ifndef SIMULATED_CUDA_H
#define SIMULATED_CUDA_H

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef __cplusplus
extern "C" {
#endif

/* Where the host can reach these bytes of device memory. Null unless one allocation holds them. */
void* simulated_cuda_backing(const void* device_address, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif /* SIMULATED_CUDA_H */
