// What the simulated driver's files share. Its state is never destroyed, since streams may still be
// running when the process exits.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>

#include "simulated_cuda.h"
#pragma GCC visibility pop

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>

// A GPU's primary context, which is the only kind.
struct CUctx_st {
  int device;
  std::atomic<uint32_t> peers = 0;  // a bit for each GPU whose memory its kernels may reach
};

namespace simulation {

// ---- devices.cpp

int setting(const char* name, int otherwise);
bool has(std::string_view feature);

// Throws `result` unless the condition holds.
inline void require(bool condition, CUresult result) {
  if (!condition) throw result;
}

// Every call passes this lock, and those that wait for a whole GPU hold it meanwhile. That is the
// worst that the real driver is known to do.
std::mutex& driver_lock();

void check_may_call();
CUcontext current_context();
inline thread_local bool in_host_function = false;

// Runs the body of one of the driver's functions.
CUresult call(auto body) try {
  check_may_call();
  body();
  return CUDA_SUCCESS;
} catch (CUresult result) {
  return result;
}

// ---- memory.cpp

// Where the host can reach these bytes for a kernel in this context. Ends the process if the kernel
// would fault.
std::byte* reach(CUcontext context, const void* address, size_t bytes);

// ---- streams.cpp

// The stream must belong to the current context.
void enqueue(CUstream stream, std::function<void()> operation, bool waits = false);
void wait_for_streams(CUcontext context);

// Refuses a call that would spoil a capture.
void check_capture_safety();

}  // namespace simulation
