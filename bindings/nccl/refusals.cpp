// Functions that exist only so that programs which link them load. They read no argument.
#include "errors.hpp"

namespace convoke::nccl {
namespace {

constexpr char kDeviceCode[] = " needs NCCL's own device code, which Convoke's libnccl lacks";
constexpr char kTooNew[] = " came with NCCL 2.29, but Convoke's libnccl implements 2.28";

Result decline(const char* function, const char* reason) {
  return guarded([&] { throw Failure(Result::invalid_usage, std::string(function) + reason); });
}

}  // namespace

extern "C" {

Result ncclDevCommCreate() { return decline(__func__, kDeviceCode); }
Result ncclDevCommDestroy() { return decline(__func__, kDeviceCode); }
Result ncclGinBarrierCreateRequirement() { return decline(__func__, kDeviceCode); }
Result ncclLsaBarrierCreateRequirement() { return decline(__func__, kDeviceCode); }
Result ncclLLA2ACreateRequirement() { return decline(__func__, kDeviceCode); }

Result ncclCommGetUniqueId() { return decline(__func__, kTooNew); }
Result ncclCommGrow() { return decline(__func__, kTooNew); }
Result ncclCommMemStats() { return decline(__func__, kTooNew); }
Result ncclCommResume() { return decline(__func__, kTooNew); }
Result ncclCommSuspend() { return decline(__func__, kTooNew); }
Result ncclPutSignal() { return decline(__func__, kTooNew); }
Result ncclSignal() { return decline(__func__, kTooNew); }
Result ncclWaitSignal() { return decline(__func__, kTooNew); }
Result ncclWinGetUserPtr() { return decline(__func__, kTooNew); }
PROFILING_TWIN(ncclCommGetUniqueId);
PROFILING_TWIN(ncclCommGrow);
PROFILING_TWIN(ncclCommMemStats);
PROFILING_TWIN(ncclCommResume);
PROFILING_TWIN(ncclCommSuspend);
PROFILING_TWIN(ncclPutSignal);
PROFILING_TWIN(ncclSignal);
PROFILING_TWIN(ncclWaitSignal);
PROFILING_TWIN(ncclWinGetUserPtr);

}  // extern "C"
}  // namespace convoke::nccl
