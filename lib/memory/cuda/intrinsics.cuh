// What the kernels need beyond C++. The simulated driver has its own versions of the first part.
#pragma once

#include "memory/cuda/fold.hpp"

#ifdef __CUDACC__
namespace convoke::cuda {

// The simulated driver checks that a kernel may touch the memory, and finds its pages.
CONVOKE_INLINE const DeviceTask& reachable(const DeviceTask& task) { return task; }
template <class T>
CONVOKE_INLINE T* reachable(T* pointer, size_t /*bytes*/) {
  return pointer;
}

// Acquiring also drops what this multiprocessor has cached of memory that others have written.
CONVOKE_INLINE uint64_t load_acquire(const uint64_t* word) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

CONVOKE_INLINE void store_release(uint64_t* word, uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

// Cheaper, for a word that announces no other memory.
CONVOKE_INLINE uint64_t load_relaxed(const uint64_t* word) {
  return *const_cast<const volatile uint64_t*>(word);
}

CONVOKE_INLINE void store_relaxed(uint64_t* word, uint64_t value) {
  *const_cast<volatile uint64_t*>(word) = value;
}

CONVOKE_INLINE uint64_t nanoseconds_now() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

CONVOKE_INLINE void pause_briefly() {}

}  // namespace convoke::cuda
#endif

namespace convoke::cuda {

CONVOKE_INLINE Share block_share() { return {threadIdx.x, blockDim.x}; }

CONVOKE_INLINE Share grid_share() {
  return {size_t{blockIdx.x} * blockDim.x + threadIdx.x, size_t{gridDim.x} * blockDim.x};
}

// On return, all that the block has written is visible wherever thread 0's next write is.
CONVOKE_INLINE void publish_block() {
  __syncthreads();
  if (threadIdx.x == 0) __threadfence_system();
}

}  // namespace convoke::cuda
