// The simulated driver is as strict as the other tests need it to be.
#include "os/readable.hpp"
#include "support.hpp"

namespace convoke::test {

TEST_CASE("the host cannot touch simulated device memory", "[simulated]") {
  use_gpu();
  const Memory device(Numbers{1}), managed(Numbers{1}, CONVOKE_MEMORY_MANAGED);
  CHECK_FALSE(os::is_readable(device.data()));
  CHECK(os::is_readable(managed.data()));
}

TEST_CASE("the simulated driver rejects what cuda.h calls illegal", "[simulated]") {
  use_gpu();
  const Memory memory(Numbers(8));
  const auto address = reinterpret_cast<CUdeviceptr>(memory.data());
  CUdeviceptr other = 0;
  CUipcMemHandle handle = {};
  CHECK(cuIpcOpenMemHandle(&other, handle, 1) == CUDA_ERROR_INVALID_HANDLE);
  CHECK(cuIpcGetMemHandle(&handle, address + 4) == CUDA_ERROR_INVALID_VALUE);
  ok(cuIpcGetMemHandle(&handle, address));
  CHECK(cuIpcOpenMemHandle(&other, handle, 1) == CUDA_ERROR_INVALID_CONTEXT);
  CHECK(cuMemsetD8Async(address, 0, 33, nullptr) == CUDA_ERROR_INVALID_VALUE);

  CUresult inside = CUDA_SUCCESS;
  const auto call_driver = [](void* result) {
    *static_cast<CUresult*>(result) = cuStreamQuery(nullptr);
  };
  ok(cuLaunchHostFunc(nullptr, call_driver, &inside));
  ok(cuStreamSynchronize(nullptr));
  CHECK(inside == CUDA_ERROR_NOT_PERMITTED);

  ok(cuCtxSetCurrent(nullptr));
  CHECK(cuMemAlloc(&other, 4) == CUDA_ERROR_INVALID_CONTEXT);
  use_gpu();
}

}  // namespace convoke::test
