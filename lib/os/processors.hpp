// The processors that this process may use, and the machine that they are in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convoke::os {

// The calling thread's affinity mask, 64 CPUs to a word.
std::vector<uint64_t> allowed_cpus();

// The one that runs the calling thread, or -1 if the system does not say.
int current_cpu();

// The tightest CPU quota on the way up from this process's cgroup.
struct CpuQuota {
  uint32_t cpus = 0;    // rounded up; 0: no quota
  uint64_t cgroup = 0;  // equal in processes that share the quota
};
CpuQuota cpu_quota();

std::string host_name();

// Equal in processes that share a kernel and a network namespace. It only guides planning: whether
// two ranks share memory is decided by trying.
uint64_t host_identity();

// Tells the processor that this thread is spinning.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb" ::: "memory");
#endif
}

// Prefetches a cache line for exclusive use. On x86, __builtin_prefetch would fetch only a shared
// copy.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace convoke::os
