// The part of the CUDA driver's interface that the library uses, so that it builds with no toolkit.
// A test checks all of it against cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace convoke::cuda {

using Result = int;
using Address = unsigned long long;
using Context = CUctx_st*;
using Function = CUfunc_st*;
using Module = CUmod_st*;
using Stream = CUstream_st*;

struct IpcHandle {
  char bytes[64];
};

// X(our name, the driver's name, the value)
#define CONVOKE_CUDA_CONSTANTS(X)                                            \
  X(kSuccess, CUDA_SUCCESS, 0)                                               \
  X(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                          \
  X(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201)                        \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                    \
  X(kPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)  \
  X(kImplicitCapture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)               \
  X(kLegacyStreamSymbols, CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1)              \
  X(kPointerContext, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                        \
  X(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
  X(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                   \
  X(kPointerOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                 \
  X(kPointerRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)           \
  X(kPointerRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                  \
  X(kHostMemory, CU_MEMORYTYPE_HOST, 1)                                      \
  X(kDeviceMemory, CU_MEMORYTYPE_DEVICE, 2)                                  \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)          \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)      \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)      \
  X(kHasRdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116)            \
  X(kRdmaOrdering, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118) \
  X(kHasDmaBuf, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)                  \
  X(kOrderedForOwner, CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER, 100)         \
  X(kDmaBufHandle, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)                   \
  X(kPortable, CU_MEMHOSTALLOC_PORTABLE, 1)                                  \
  X(kDeviceMap, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                \
  X(kAttachGlobal, CU_MEM_ATTACH_GLOBAL, 1)                                  \
  X(kLazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                  \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                 \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                         \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

// X(our name, the driver's name, the CUDA version that fixes its signature, its parameters)
#define CONVOKE_CUDA_FUNCTIONS(X)                                                            \
  X(init, cuInit, 2000, (unsigned))                                                          \
  X(error_name, cuGetErrorName, 6000, (Result, const char**))                                \
  X(device_count, cuDeviceGetCount, 2000, (int*))                                            \
  X(device_at, cuDeviceGet, 2000, (int*, int))                                               \
  X(device_name, cuDeviceGetName, 2000, (char*, int, int))                                   \
  X(device_pci_address, cuDeviceGetPCIBusId, 4010, (char*, int, int))                        \
  X(device_attribute, cuDeviceGetAttribute, 2000, (int*, int, int))                          \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, 7000, (Context*, int))                 \
  X(current_context, cuCtxGetCurrent, 4000, (Context*))                                      \
  X(push_context, cuCtxPushCurrent, 4000, (Context))                                         \
  X(pop_context, cuCtxPopCurrent, 4000, (Context*))                                          \
  X(context_device, cuCtxGetDevice, 2000, (int*))                                            \
  X(context_id, cuCtxGetId, 12000, (Context, unsigned long long*))                           \
  X(enable_peer_access, cuCtxEnablePeerAccess, 4000, (Context, unsigned))                    \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010, (int*))                 \
  X(pointer_attributes, cuPointerGetAttributes, 7000, (unsigned, int*, void**, Address))     \
  X(allocate, cuMemAlloc, 3020, (Address*, size_t))                                          \
  X(allocate_managed, cuMemAllocManaged, 6000, (Address*, size_t, unsigned))                 \
  X(allocate_pinned, cuMemHostAlloc, 2020, (void**, size_t, unsigned))                       \
  X(free, cuMemFree, 3020, (Address))                                                        \
  X(free_pinned, cuMemFreeHost, 2000, (void*))                                               \
  X(fill, cuMemsetD8Async, 3020, (Address, unsigned char, size_t, Stream))                   \
  X(copy, cuMemcpyAsync, 4000, (Address, Address, size_t, Stream))                           \
  X(export_ipc, cuIpcGetMemHandle, 4010, (IpcHandle*, Address))                              \
  X(open_ipc, cuIpcOpenMemHandle, 11000, (Address*, IpcHandle, unsigned))                    \
  X(close_ipc, cuIpcCloseMemHandle, 4010, (Address))                                         \
  X(export_range, cuMemGetHandleForAddressRange, 11070,                                      \
    (void*, Address, size_t, int, unsigned long long))                                       \
  X(create_stream, cuStreamCreate, 2000, (Stream*, unsigned))                                \
  X(destroy_stream, cuStreamDestroy, 4000, (Stream))                                         \
  X(query_stream, cuStreamQuery, 2000, (Stream))                                             \
  X(synchronize_stream, cuStreamSynchronize, 2000, (Stream))                                 \
  X(stream_context, cuStreamGetCtx, 9020, (Stream, Context*))                                \
  X(capture_status, cuStreamIsCapturing, 10000, (Stream, int*))                              \
  X(load_module, cuModuleLoadData, 2000, (Module*, const void*))                             \
  X(find_function, cuModuleGetFunction, 2000, (Function*, Module, const char*))              \
  X(launch, cuLaunchKernel, 4000,                                                            \
    (Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
     void**, void**))

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CONVOKE_DEFINE(name, original, value) inline constexpr int name = value;
CONVOKE_CUDA_CONSTANTS(CONVOKE_DEFINE)
#undef CONVOKE_DEFINE

struct Api {
#define CONVOKE_DECLARE(name, original, version, parameters) Result(*name) parameters = nullptr;
  CONVOKE_CUDA_FUNCTIONS(CONVOKE_DECLARE)
#undef CONVOKE_DECLARE
};
// NOLINTEND(bugprone-macro-parentheses)

// cuGetProcAddress_v2, through which the others are found.
using FindSymbol = Result(const char*, void**, int, uint64_t, int*);

inline Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline std::byte* pointer_to(Address address) { return reinterpret_cast<std::byte*>(address); }

}  // namespace convoke::cuda
