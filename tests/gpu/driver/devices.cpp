// Starting the driver, its GPUs and their contexts.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "simulation.hpp"

namespace simulation {
namespace {

constexpr int kMostDevices = 8;

std::atomic<bool> initialised = false;
CUctx_st contexts[kMostDevices] = {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}};

// A plain array, which a program's exit handlers can still use.
thread_local CUcontext stack[16];
thread_local int depth = 0;

int device_count() { return std::min(setting("SIMULATED_CUDA_DEVICES", 2), kMostDevices); }

int checked(CUdevice device) {
  require(device >= 0 && device < device_count(), CUDA_ERROR_INVALID_DEVICE);
  return device;
}

CUcontext checked(CUcontext context) {
  require(context >= contexts && context < contexts + kMostDevices, CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

int attribute(CUdevice_attribute which) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 16;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
      return has("rdma") ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
      return has("dma_buf") ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
      return has("write_ordering") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER : 0;
    default:
      return 0;
  }
}

}  // namespace

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}

bool has(std::string_view feature) {
  const char* missing = std::getenv("SIMULATED_CUDA_WITHOUT");
  const std::string list = std::string(",") + (missing != nullptr ? missing : "") + ",";
  return list.find(std::string(",").append(feature) + ",") == std::string::npos;
}

std::mutex& driver_lock() {
  static auto& lock = *new std::mutex;
  return lock;
}

void check_may_call() {
  require(initialised, CUDA_ERROR_NOT_INITIALIZED);
  require(!in_host_function, CUDA_ERROR_NOT_PERMITTED);
  const std::lock_guard lock(driver_lock());
}

CUcontext current_context() {
  require(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  return stack[depth - 1];
}

}  // namespace simulation

using namespace simulation;

// A child that was forked after this can never use CUDA.
CUresult cuInit(unsigned flags) {
  static std::atomic<bool> forked = false;
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  if (device_count() == 0) return CUDA_ERROR_NO_DEVICE;
  if (!initialised.exchange(true)) {
    pthread_atfork(nullptr, nullptr, [] { forked = initialised.exchange(false) || forked; });
  }
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("SIMULATED_CUDA_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] { *device = checked(ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] { std::snprintf(name, size, "Simulated GPU %d", checked(device)); });
}

CUresult cuDeviceGetPCIBusId(char* address, int size, CUdevice device) {
  return call([&] { std::snprintf(address, size, "0000:E%d:00.0", checked(device)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return call([&] {
    checked(device);
    *value = attribute(which);
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return call([&] { *can = checked(device) != checked(peer) && has("peer") ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] { *context = &contexts[checked(device)]; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] { checked(device); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = depth > 0 ? current_context() : nullptr; });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    if (context != nullptr) checked(context);
    if (depth > 0) --depth;
    if (context != nullptr) stack[depth++] = context;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] {
    require(depth < std::ssize(stack), CUDA_ERROR_OUT_OF_MEMORY);
    stack[depth] = checked(context);
    ++depth;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call([&] {
    CUcontext popped = current_context();
    if (context != nullptr) *context = popped;
    --depth;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&] { *device = current_context()->device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call(
      [&] { *id = (context != nullptr ? checked(context) : current_context())->device + 1; });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return call([&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE);
    require(checked(peer) != current_context(), CUDA_ERROR_INVALID_CONTEXT);
    require(has("peer"), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    const uint32_t bit = 1U << peer->device;
    require((current_context()->peers.fetch_or(bit) & bit) == 0,
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}
