#include "gpu.hpp"

#include <dlfcn.h>

#include <optional>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

// Each function returns a CUresult. A CUdevice is its ordinal.
struct Driver {
  int (*init)(unsigned flags);
  int (*device)(int* device, int ordinal);
  int (*retain_primary_context)(void** context, int device);
  int (*current_context)(void** context);
  int (*current_device)(int* device);
  int (*push_context)(void* context);
  int (*pop_context)(void** context);
  int (*record)(Event event, Stream stream);
  int (*copy)(void* to, const void* from, size_t bytes, Stream stream);
};

std::optional<Driver> load_driver() {
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  const auto find = [library]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(::dlsym(library, name));
    return function != nullptr;
  };
  Driver cuda{};
  int first = 0;
  const bool usable = find(cuda.init, "cuInit") && find(cuda.device, "cuDeviceGet") &&
                      find(cuda.retain_primary_context, "cuDevicePrimaryCtxRetain") &&
                      find(cuda.current_context, "cuCtxGetCurrent") &&
                      find(cuda.current_device, "cuCtxGetDevice") &&
                      find(cuda.push_context, "cuCtxPushCurrent_v2") &&
                      find(cuda.pop_context, "cuCtxPopCurrent_v2") &&
                      find(cuda.record, "cuEventRecord") && find(cuda.copy, "cuMemcpyAsync") &&
                      cuda.init(0) == 0 && cuda.device(&first, 0) == 0;
  return usable ? std::optional(cuda) : std::nullopt;
}

const Driver* driver() {
  static const std::optional<Driver> loaded = load_driver();
  return loaded ? &*loaded : nullptr;
}

void check_cuda(int result, const char* action) {
  if (result == 0) return;
  throw Failure(Result::cuda_error,
                std::string("cannot ") + action + ": CUDA error " + std::to_string(result));
}

}  // namespace

Gpu Gpu::current() {
  Gpu gpu;
  if (driver() == nullptr) return gpu;
  check_cuda(driver()->current_context(&gpu.context_), "find the current context");
  if (!gpu.exists()) return numbered(0);
  check_cuda(driver()->current_device(&gpu.ordinal_), "find the current device");
  return gpu;
}

Gpu Gpu::numbered(int ordinal) {
  Gpu gpu;
  if (driver() == nullptr) return gpu;
  if (driver()->device(&gpu.ordinal_, ordinal) != 0) {
    refuse("there is no CUDA device " + std::to_string(ordinal));
  }
  // Never released, as in CUDA's runtime: the program's own buffers may live in it.
  check_cuda(driver()->retain_primary_context(&gpu.context_, gpu.ordinal_), "open the device");
  return gpu;
}

void Gpu::record(Event event, Stream stream) const {
  const Scope scope(*this);
  check_cuda(driver()->record(event, stream), "record launchCompletionEvent");
}

void Gpu::copy(void* to, const void* from, size_t bytes, Stream stream) const {
  const Scope scope(*this);
  check_cuda(driver()->copy(to, from, bytes, stream), "copy sendbuff to recvbuff");
}

Gpu::Scope::Scope(const Gpu& gpu) : entered_(gpu.exists()) {
  if (entered_) check_cuda(driver()->push_context(gpu.context_), "use the communicator's device");
}

Gpu::Scope::~Scope() {
  void* context = nullptr;
  if (entered_) driver()->pop_context(&context);
}

}  // namespace convoke::nccl
