// Bad input, and the parts of the interface that one rank can show.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "support.hpp"

// From NCCL's device header, which needs the CUDA toolkit.
struct Properties {
  size_t size = sizeof(Properties);
  unsigned magic = NCCL_API_MAGIC;
  unsigned version = NCCL_VERSION_CODE;
  int rank = -2;
  int ranks = -2;
  int cuda_device = -2;
  int nvml_device = -2;
  bool has_device_api = true;
  bool has_multimem = true;
};
extern "C" ncclResult_t ncclCommQueryProperties(ncclComm_t, Properties*);
extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*);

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
  OK(reduce(ncclInt, ncclSum));
}

void check_what_is_lacking(ncclComm_t comm) {
  Properties properties;
  OK(ncclCommQueryProperties(comm, &properties));
  EXPECT(properties.rank == 0 && properties.ranks == 1 && properties.size == sizeof properties);
  EXPECT(properties.cuda_device == 0 || gpu_count() == 0);
  EXPECT(!properties.has_device_api && !properties.has_multimem);

  const auto lacks = [](ncclResult_t result, const char* text) {
    return result == ncclInvalidUsage && last_error_has(text);
  };
  EXPECT(lacks(ncclDevCommCreate(comm, nullptr, nullptr), "device code"));
  EXPECT(lacks(ncclSignal(0, 0, 0, 0, comm, nullptr), "ncclSignal is for one-sided"));
  EXPECT(lacks(ncclCommSuspend(comm, NCCL_SUSPEND_MEM), "suspending"));
  ncclParamHandle_t parameter = nullptr;
  EXPECT(lacks(ncclParamBind(&parameter, "NCCL_DEBUG"), "convoke info"));
}

void check_collective_config(ncclComm_t comm) {
  const int in = 1;
  int out = 0;
  const auto gather = [&](const ncclCollConfig_t& config) {
    return ncclAllGatherConfig(&in, &out, 1, ncclInt, comm, nullptr, &config);
  };
  REFUSED(gather({}), "NCCL_COLLCONFIG_INITIALIZER");
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.algSelection = "ring";
  REFUSED(gather(config), "forceAlgSelection");
  EXPECT(out == 0);
  config.forceAlgSelection = 0;
  OK(gather(config));
  EXPECT(out == 1);
}

// Each struct ends where an older header's does, and there the readable memory ends too.
void check_older_headers() {
  const size_t page = sysconf(_SC_PAGESIZE);
  auto* pages = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  const auto shorten = [&]<class Config>(Config config, size_t size, unsigned version) {
    config.size = size;
    config.version = version;
    return static_cast<Config*>(std::memcpy(pages + page - size, &config, size));
  };

  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  ncclComm_t comm = nullptr;
  OK(ncclCommInitRankConfig(&comm, 1, id, 0,
                            shorten(ncclConfig_t NCCL_CONFIG_INITIALIZER,
                                    offsetof(ncclConfig_t, graphUsageMode), 22809)));
  const int in = 1;
  int out = 0;
  OK(ncclAllGatherConfig(&in, &out, 1, ncclInt, comm, nullptr,
                         shorten(ncclCollConfig_t NCCL_COLLCONFIG_INITIALIZER,
                                 offsetof(ncclCollConfig_t, launchCompletionEvent), 23100)));
  EXPECT(out == 1);
  OK(ncclCommDestroy(comm));
  munmap(pages, 2 * page);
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
  EXPECT(version == NCCL_VERSION_CODE);
  for (const ncclResult_t result : {ncclRemoteError, ncclTimeout}) {
    EXPECT(std::string(ncclGetErrorString(result)) != ncclGetErrorString(ncclNumResults));
  }

  void* memory = nullptr;
  OK(ncclMemAlloc(&memory, 100));
  EXPECT(memory != nullptr);
  OK(ncclMemFree(memory));
  REFUSED(ncclMemFree(&version), "buffer");

  check_creation();
  check_older_headers();
  ncclComm_t comm = nullptr;
  OK(ncclCommInitAll(&comm, 1, nullptr));
  check_calls(comm);
  check_what_is_lacking(comm);
  check_collective_config(comm);
  check_groups(comm);
  OK(ncclCommDestroy(comm));
  REFUSED(ncclCommDestroy(comm), "destroyed");
}
