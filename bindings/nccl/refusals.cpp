// Functions that exist only so that programs which link them load. They read no argument.
#include "errors.hpp"

namespace convoke::nccl {
namespace {

constexpr char kDeviceCode[] = " needs NCCL's own device code, which Convoke's libnccl lacks";
constexpr char kOneSided[] =
    " is for one-sided transfers, which Convoke's libnccl lacks: use ncclSend and ncclRecv";
constexpr char kSuspension[] =
    " is for suspending a communicator's GPU memory, which Convoke's libnccl cannot do";
constexpr char kParameters[] =
    " reads NCCL's own parameters, which Convoke's libnccl lacks: `convoke info` lists its "
    "settings";

// A function that returns no ncclResult_t gives `answer`, and ncclGetLastError says why.
template <class Answer>
Answer decline(const char* function, const char* reason, Answer answer) {
  guarded([&] { throw Failure(Result::invalid_usage, std::string(function) + reason); });
  return answer;
}

}  // namespace

#define REFUSE_WITH(answer, name, reason)                            \
  decltype(answer) name() { return decline(#name, reason, answer); } \
  PROFILING_TWIN(name)
#define REFUSE(name, reason) REFUSE_WITH(Result::invalid_usage, name, reason)

extern "C" {

REFUSE(ncclDevCommCreate, kDeviceCode);
REFUSE(ncclDevCommDestroy, kDeviceCode);
REFUSE(ncclGetCftDeviceLeInfo, kDeviceCode);
REFUSE(ncclGetLsaDevicePointer, kDeviceCode);
REFUSE(ncclGetLsaMultimemDevicePointer, kDeviceCode);
REFUSE(ncclGetMultimemDeviceLeInfo, kDeviceCode);
REFUSE(ncclGetMultimemDevicePointer, kDeviceCode);
REFUSE(ncclGetPeerDeviceLeInfo, kDeviceCode);
REFUSE(ncclGetPeerDevicePointer, kDeviceCode);
REFUSE(ncclGinBarrierCreateRequirement, kDeviceCode);
REFUSE(ncclGinInboxA2ACreateRequirement, kDeviceCode);
REFUSE(ncclGinOutboxCreateRequirement, kDeviceCode);
REFUSE(ncclLLA2ACreateRequirement, kDeviceCode);
REFUSE(ncclLsaBarrierCreateRequirement, kDeviceCode);
REFUSE_WITH(-1, ncclLLA2ACalcSlots, kDeviceCode);
REFUSE_WITH(-1, ncclTeamRankToLsa, kDeviceCode);
REFUSE_WITH(-1, ncclTeamRankToWorld, kDeviceCode);
REFUSE_WITH(Team(), ncclTeamCft, kDeviceCode);
REFUSE_WITH(Team(), ncclTeamCftMultimem, kDeviceCode);
REFUSE_WITH(Team(), ncclTeamLsa, kDeviceCode);
REFUSE_WITH(Team(), ncclTeamRail, kDeviceCode);
REFUSE_WITH(Team(), ncclTeamWorld, kDeviceCode);

REFUSE(ncclPutSignal, kOneSided);
REFUSE(ncclSignal, kOneSided);
REFUSE(ncclWaitSignal, kOneSided);
REFUSE(ncclWinGetUserPtr, kOneSided);

REFUSE(ncclCommMemStats, kSuspension);
REFUSE(ncclCommResume, kSuspension);
REFUSE(ncclCommSuspend, kSuspension);

REFUSE(ncclParamBind, kParameters);
REFUSE(ncclParamDumpAll, kParameters);
REFUSE(ncclParamGet, kParameters);
REFUSE(ncclParamGetAllParameterKeys, kParameters);
REFUSE(ncclParamGetI8, kParameters);
REFUSE(ncclParamGetI16, kParameters);
REFUSE(ncclParamGetI32, kParameters);
REFUSE(ncclParamGetI64, kParameters);
REFUSE(ncclParamGetParameter, kParameters);
REFUSE(ncclParamGetStr, kParameters);
REFUSE(ncclParamGetU8, kParameters);
REFUSE(ncclParamGetU16, kParameters);
REFUSE(ncclParamGetU32, kParameters);
REFUSE(ncclParamGetU64, kParameters);

}  // extern "C"
}  // namespace convoke::nccl
