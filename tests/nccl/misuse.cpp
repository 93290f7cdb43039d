// Bad input, and the parts of the interface that one rank can show.
#include <thread>

#include "support.hpp"

extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*);

#define REFUSED(call, text) EXPECT((call) == ncclInvalidArgument && last_error_has(text))

namespace {

void check_creation() {
  ncclUniqueId id = {};
  ncclComm_t comm = nullptr;
  REFUSED(ncclCommInitRank(&comm, 1, id, 0), "ncclGetUniqueId");
  REFUSED(ncclGetUniqueId(nullptr), "null");
  OK(ncclGetUniqueId(&id));
  REFUSED(ncclCommInitRank(&comm, 2, id, 2), "no rank 2");
  REFUSED(ncclCommInitRank(nullptr, 1, id, 0), "null");
  REFUSED(ncclCommInitAll(&comm, 0, nullptr), "ndev");
  ncclConfig_t config = {};
  REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "NCCL_CONFIG_INITIALIZER");
  config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 2;
  REFUSED(ncclCommInitRankConfig(&comm, 1, id, 0, &config), "blocking");
  const int absent = gpu_count();
  if (absent > 0) REFUSED(ncclCommInitAll(&comm, 1, &absent), "no CUDA device");

  // The other rank never comes.
  config.blocking = 0;
  EXPECT(ncclCommInitRankConfig(&comm, 2, id, 0, &config) == ncclInProgress);
  ncclResult_t state = ncclSuccess;
  OK(ncclCommGetAsyncError(comm, &state));
  EXPECT(state == ncclInProgress);
  OK(ncclCommAbort(comm));
  REFUSED(ncclCommFinalize(comm), "aborted");

  // A program that polls must learn that a group's creation has failed.
  setenv("CONVOKE_EXACT", "perhaps", 1);
  OK(ncclGroupStart());
  OK(ncclCommInitAll(&comm, 1, nullptr));
  REFUSED(ncclGroupEnd(), "CONVOKE_EXACT");
  unsetenv("CONVOKE_EXACT");
  OK(ncclCommGetAsyncError(comm, &state));
  EXPECT(state == ncclInvalidArgument);
  OK(ncclCommAbort(comm));
}

void check_calls(ncclComm_t comm) {
  int value = 1;
  const auto reduce = [&](int type, int op) {
    return ncclAllReduce(&value, &value, 1, ncclDataType_t(type), ncclRedOp_t(op), comm, nullptr);
  };
  REFUSED(reduce(ncclNumTypes, ncclSum), "no type 12");
  REFUSED(reduce(ncclInt, ncclNumOps), "no operator 5");
  REFUSED(reduce(ncclInt, 1000), "1000");
  REFUSED(ncclBcast(&value, 1, ncclInt, 1, comm, nullptr), "root");
  REFUSED(ncclRecv(&value, 1, ncclInt, -1, comm, nullptr), "no rank -1");
  REFUSED(ncclSend(&value, 1, ncclInt, 0, nullptr, nullptr), "null");
  ncclComm_t rest = nullptr;
  REFUSED(ncclCommShrink(comm, &value, 1, &rest, nullptr, 0), "no rank 1");
  EXPECT(rest == nullptr);
  EXPECT(ncclDevCommCreate(comm, nullptr, nullptr) == ncclInvalidUsage &&
         last_error_has("device code"));
  OK(reduce(ncclInt, ncclSum));
}

void check_groups(ncclComm_t comm) {
  EXPECT(ncclGroupEnd() == ncclInvalidUsage && last_error_has("no group"));
  const int in = 1;
  int out = 0;
  OK(ncclGroupStart());
  OK(ncclAllGather(&in, &out, 1, ncclInt, comm, nullptr));
  ncclSimInfo_t simulation = NCCL_SIM_INFO_INITIALIZER;
  OK(ncclGroupSimulateEnd(&simulation));
  EXPECT(out == 0);

  OK(ncclGroupStart());
  OK(ncclGroupStart());
  OK(ncclAllGather(&in, &out, 1, ncclInt, comm, nullptr));
  OK(ncclGroupEnd());
  std::thread([] { EXPECT(ncclGroupEnd() == ncclInvalidUsage); }).join();
  EXPECT(out == 0);
  OK(ncclGroupEnd());
  EXPECT(out == 1);
}

}  // namespace

void check_misuse() {
  int version = 0;
  OK(ncclGetVersion(&version));
  EXPECT(version / 100 == NCCL_VERSION(2, 28, 0) / 100);
  EXPECT(std::string(ncclGetErrorString(ncclRemoteError)) != ncclGetErrorString(ncclNumResults));

  void* memory = nullptr;
  OK(ncclMemAlloc(&memory, 100));
  EXPECT(memory != nullptr);
  OK(ncclMemFree(memory));
  REFUSED(ncclMemFree(&version), "buffer");

  check_creation();
  ncclComm_t comm = nullptr;
  OK(ncclCommInitAll(&comm, 1, nullptr));
  check_calls(comm);
  check_groups(comm);
  OK(ncclCommDestroy(comm));
  REFUSED(ncclCommDestroy(comm), "destroyed");
}
