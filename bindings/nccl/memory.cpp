// Allocation and registration. A window is a registration, since no device code can use it.
#include "communicator.hpp"
#include "errors.hpp"

namespace convoke::nccl {
namespace {

Result register_buffer(Handle handle, void* buffer, size_t bytes,
                       convoke_registration** registration) {
  return guarded([&] {
    const Gpu::Scope scope(Communicator::find(handle)->gpu());
    check(convoke_buffer_register(buffer, bytes, registration));
  });
}

Result deregister_buffer(Handle handle, convoke_registration* registration) {
  return guarded([&] {
    const Gpu::Scope scope(Communicator::find(handle)->gpu());
    check(convoke_buffer_deregister(registration));
  });
}

}  // namespace

extern "C" {

Result ncclMemAlloc(void** buffer, size_t bytes) {
  return guarded([&] {
    const Gpu gpu = Gpu::current();
    const Gpu::Scope scope(gpu);
    const convoke_memory memory = gpu.exists() ? CONVOKE_MEMORY_DEVICE : CONVOKE_MEMORY_HOST;
    check(convoke_buffer_allocate(memory, bytes, buffer));
  });
}
PROFILING_TWIN(ncclMemAlloc);

Result ncclMemFree(void* buffer) {
  return guarded([&] { check(convoke_buffer_free(buffer)); });
}
PROFILING_TWIN(ncclMemFree);

Result ncclCommRegister(Handle handle, void* buffer, size_t bytes,
                        convoke_registration** registration) {
  return register_buffer(handle, buffer, bytes, registration);
}
PROFILING_TWIN(ncclCommRegister);

Result ncclCommDeregister(Handle handle, convoke_registration* registration) {
  return deregister_buffer(handle, registration);
}
PROFILING_TWIN(ncclCommDeregister);

Result ncclCommWindowRegister(Handle handle, void* buffer, size_t bytes,
                              convoke_registration** window, int /*flags*/) {
  return register_buffer(handle, buffer, bytes, window);
}
PROFILING_TWIN(ncclCommWindowRegister);

Result ncclCommWindowDeregister(Handle handle, convoke_registration* window) {
  return deregister_buffer(handle, window);
}
PROFILING_TWIN(ncclCommWindowDeregister);

}  // extern "C"
}  // namespace convoke::nccl
