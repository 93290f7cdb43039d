// Finding functions and errors by name.
#include "simulation.hpp"

using namespace simulation;

namespace {

struct Symbol {
  std::string_view name;
  int version;  // the first with this signature; earlier signatures are not simulated
  void* function;
};

struct ErrorName {
  CUresult result;
  const char* name;
};

#define SYMBOL(name, version) \
  { #name, version, reinterpret_cast < void*>(name) }
const Symbol kSymbols[] = {
    SYMBOL(cuCtxEnablePeerAccess, 4000),
    SYMBOL(cuCtxGetCurrent, 4000),
    SYMBOL(cuCtxGetDevice, 2000),
    SYMBOL(cuCtxGetId, 12000),
    SYMBOL(cuCtxPopCurrent, 4000),
    SYMBOL(cuCtxPushCurrent, 4000),
    SYMBOL(cuCtxSetCurrent, 4000),
    SYMBOL(cuCtxSynchronize, 2000),
    SYMBOL(cuDeviceCanAccessPeer, 4000),
    SYMBOL(cuDeviceGet, 2000),
    SYMBOL(cuDeviceGetAttribute, 2000),
    SYMBOL(cuDeviceGetCount, 2000),
    SYMBOL(cuDeviceGetName, 2000),
    SYMBOL(cuDeviceGetPCIBusId, 4010),
    SYMBOL(cuDevicePrimaryCtxRelease, 11000),
    SYMBOL(cuDevicePrimaryCtxRetain, 7000),
    SYMBOL(cuDriverGetVersion, 2020),
    SYMBOL(cuEventCreate, 2000),
    SYMBOL(cuEventDestroy, 4000),
    SYMBOL(cuEventQuery, 2000),
    SYMBOL(cuEventRecord, 2000),
    SYMBOL(cuEventSynchronize, 2000),
    SYMBOL(cuGetErrorName, 6000),
    SYMBOL(cuGetErrorString, 6000),
    SYMBOL(cuGraphDestroy, 10000),
    SYMBOL(cuInit, 2000),
    SYMBOL(cuIpcCloseMemHandle, 4010),
    SYMBOL(cuIpcGetMemHandle, 4010),
    SYMBOL(cuIpcOpenMemHandle, 11000),
    SYMBOL(cuLaunchHostFunc, 10000),
    SYMBOL(cuLaunchKernel, 4000),
    SYMBOL(cuMemAlloc, 3020),
    SYMBOL(cuMemAllocHost, 3020),
    SYMBOL(cuMemAllocManaged, 6000),
    SYMBOL(cuMemFree, 3020),
    SYMBOL(cuMemFreeHost, 2000),
    SYMBOL(cuMemGetHandleForAddressRange, 11070),
    SYMBOL(cuMemHostAlloc, 2020),
    SYMBOL(cuMemcpy, 4000),
    SYMBOL(cuMemcpyAsync, 4000),
    SYMBOL(cuMemcpyDtoH, 3020),
    SYMBOL(cuMemcpyHtoD, 3020),
    SYMBOL(cuMemsetD8Async, 3020),
    SYMBOL(cuModuleGetFunction, 2000),
    SYMBOL(cuModuleLoadData, 2000),
    SYMBOL(cuPointerGetAttribute, 4000),
    SYMBOL(cuPointerGetAttributes, 7000),
    SYMBOL(cuStreamBeginCapture, 10010),
    SYMBOL(cuStreamCreate, 2000),
    SYMBOL(cuStreamDestroy, 4000),
    SYMBOL(cuStreamEndCapture, 10000),
    SYMBOL(cuStreamGetCtx, 9020),
    SYMBOL(cuStreamIsCapturing, 10000),
    SYMBOL(cuStreamQuery, 2000),
    SYMBOL(cuStreamSynchronize, 2000),
    SYMBOL(cuStreamWaitEvent, 3020),
    SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
};

#define NAMED(result) \
  { result, #result }
constexpr ErrorName kErrorNames[] = {
    NAMED(CUDA_SUCCESS),
    NAMED(CUDA_ERROR_ILLEGAL_STATE),
    NAMED(CUDA_ERROR_INVALID_CONTEXT),
    NAMED(CUDA_ERROR_INVALID_DEVICE),
    NAMED(CUDA_ERROR_INVALID_HANDLE),
    NAMED(CUDA_ERROR_INVALID_IMAGE),
    NAMED(CUDA_ERROR_INVALID_VALUE),
    NAMED(CUDA_ERROR_NOT_FOUND),
    NAMED(CUDA_ERROR_NOT_INITIALIZED),
    NAMED(CUDA_ERROR_NOT_PERMITTED),
    NAMED(CUDA_ERROR_NOT_READY),
    NAMED(CUDA_ERROR_NOT_SUPPORTED),
    NAMED(CUDA_ERROR_NO_DEVICE),
    NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    NAMED(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED),
    NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
    NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
};

}  // namespace

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = nullptr;
  for (const ErrorName& known : kErrorNames) {
    if (known.result == result) *name = known.name;
  }
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** words) {
  return cuGetErrorName(result, words);
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
  if (version > setting("SIMULATED_CUDA_VERSION", CUDA_VERSION)) return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const Symbol& symbol : kSymbols) {
    if (symbol.name != name) continue;
    const bool old = version < symbol.version;
    outcome = old ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT : CU_GET_PROC_ADDRESS_SUCCESS;
    if (!old) *function = symbol.function;
  }
  if (status != nullptr) *status = outcome;
  return CUDA_SUCCESS;
}
