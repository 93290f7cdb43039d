// The drop-in's own declarations against NCCL's header. Compiling this is the test.
#include "interface.hpp"

#include <nccl.h>

#include <utility>

namespace convoke::nccl {

template <class Ours, class Theirs>
constexpr bool kLaidOutAlike = std::pair(sizeof(Ours), alignof(Ours)) == std::pair(sizeof(Theirs),
                                                                                   alignof(Theirs));

template <class Ours, class Theirs>
constexpr bool alike(std::initializer_list<std::pair<Ours, Theirs>> names) {
  for (const auto& [ours, theirs] : names) {
    if (static_cast<int>(ours) != static_cast<int>(theirs)) return false;
  }
  return kLaidOutAlike<Ours, Theirs>;
}

static_assert(alike<Result, ncclResult_t>({{Result::success, ncclSuccess},
                                           {Result::cuda_error, ncclUnhandledCudaError},
                                           {Result::system_error, ncclSystemError},
                                           {Result::internal_error, ncclInternalError},
                                           {Result::invalid_argument, ncclInvalidArgument},
                                           {Result::invalid_usage, ncclInvalidUsage},
                                           {Result::remote_error, ncclRemoteError},
                                           {Result::in_progress, ncclInProgress},
                                           {Result::timeout, ncclTimeout}}));
static_assert(static_cast<int>(Result::timeout) + 1 == ncclNumResults);
static_assert(alike<Type, ncclDataType_t>({{Type::i8, ncclInt8},
                                           {Type::u8, ncclUint8},
                                           {Type::i32, ncclInt32},
                                           {Type::u32, ncclUint32},
                                           {Type::i64, ncclInt64},
                                           {Type::u64, ncclUint64},
                                           {Type::f16, ncclFloat16},
                                           {Type::f32, ncclFloat32},
                                           {Type::f64, ncclFloat64},
                                           {Type::bf16, ncclBfloat16},
                                           {Type::e4m3, ncclFloat8e4m3},
                                           {Type::e5m2, ncclFloat8e5m2}}));
static_assert(static_cast<int>(Type::e5m2) + 1 == ncclNumTypes);
static_assert(alike<Operator, ncclRedOp_t>({{Operator::sum, ncclSum},
                                            {Operator::product, ncclProd},
                                            {Operator::max, ncclMax},
                                            {Operator::min, ncclMin},
                                            {Operator::average, ncclAvg},
                                            {Operator::first_created, ncclNumOps}}));
static_assert(alike<Residence, ncclScalarResidence_t>(
    {{Residence::device, ncclScalarDevice}, {Residence::host, ncclScalarHostImmediate}}));

static_assert(alike<EncryptionMode, ncclEncryptionMode_t>(
    {{EncryptionMode::none, NCCL_ENCRYPTION_MODE_NONE},
     {EncryptionMode::pre_shared_key, NCCL_ENCRYPTION_MODE_PSK}}));

static_assert(kVersion == NCCL_VERSION_CODE);
static_assert(kNoColor == NCCL_SPLIT_NOCOLOR && kShrinkAborts == NCCL_SHRINK_ABORT);
static_assert(kLaidOutAlike<UniqueId, ncclUniqueId>);
static_assert(kLaidOutAlike<Handle, ncclComm_t> && kLaidOutAlike<Stream, cudaStream_t>);

constexpr ncclConfig_t kConfig = NCCL_CONFIG_INITIALIZER;
static_assert(kConfig.magic == Preamble::kMagic && kConfig.blocking == Config::kUnset);
static_assert(offsetof(Config, preamble.magic) == offsetof(ncclConfig_t, magic));
static_assert(offsetof(Config, blocking) == offsetof(ncclConfig_t, blocking));

static_assert(kLaidOutAlike<CollectiveConfig, ncclCollConfig_t>);
static_assert(offsetof(CollectiveConfig, algorithms) == offsetof(ncclCollConfig_t, algSelection));
static_assert(offsetof(CollectiveConfig, forces_algorithms) ==
              offsetof(ncclCollConfig_t, forceAlgSelection));
static_assert(offsetof(CollectiveConfig, launch_event) ==
              offsetof(ncclCollConfig_t, launchCompletionEvent));

static_assert(kLaidOutAlike<EncryptionConfig, ncclEncryptionConfig_t>);
static_assert(offsetof(EncryptionConfig, mode) == offsetof(ncclEncryptionConfig_t, mode));
static_assert(offsetof(EncryptionConfig, key) == offsetof(ncclEncryptionConfig_t, psk));

constexpr ncclSimInfo_t kSimulation = NCCL_SIM_INFO_INITIALIZER;
static_assert(kSimulation.magic == Simulation::kMagic);
static_assert(kSimulation.estimatedTime == Simulation::kUnknownTime);
static_assert(kLaidOutAlike<Simulation, ncclSimInfo_t>);
static_assert(offsetof(Simulation, preamble.magic) == offsetof(ncclSimInfo_t, magic));
static_assert(offsetof(Simulation, estimated_time) == offsetof(ncclSimInfo_t, estimatedTime));

}  // namespace convoke::nccl
