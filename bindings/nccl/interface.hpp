// The binary interface of NCCL 2.32, under names of our own. The tests compare it with nccl.h.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace convoke::nccl {

inline constexpr int kVersion = 23203;

// NOLINTBEGIN(performance-enum-size): the caller passes each of these as 32 bits.
enum class Result : int32_t {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error,
  in_progress,
  timeout,  // NCCL gives it only to device code, so a missed deadline is a remote error
};

enum class Type : int32_t { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, e4m3, e5m2 };

enum class Operator : int32_t { sum, product, max, min, average, first_created };

enum class Residence : int32_t { device, host };

enum class EncryptionMode : int32_t { none, pre_shared_key };
// NOLINTEND(performance-enum-size)

inline constexpr int kNoColor = -1;
inline constexpr int kShrinkAborts = 1;
inline constexpr int kExistingRank = -1;

using Handle = struct OpaqueCommunicator*;
using Stream = void*;
using Event = void*;
using UniqueId = std::array<char, 128>;

// How each struct that may grow begins. A program built with an older header passes a shorter one.
struct Preamble {
  static constexpr uint32_t kMagic = 0xcafebeef;

  size_t size;
  uint32_t magic;
  uint32_t version;
};

// The fields after these only tune NCCL's own kernels and networks.
struct Config {
  static constexpr int kUnset = INT_MIN;

  Preamble preamble;
  int blocking;
};

struct CollectiveConfig {
  Preamble preamble;
  void* vendor_options;
  std::array<int, 4> block_limits;
  const char* algorithms;
  int forces_algorithms;
  int block_policy;
  uint64_t profiler_tag;
  Event launch_event;
};

struct EncryptionConfig {
  static constexpr size_t kShortestKey = 32;

  Preamble preamble;
  EncryptionMode mode;
  const char* key;
};

// The fields after these describe the device API and one-sided calls. Zero says "not supported".
struct Properties {
  Preamble preamble;
  int rank;
  int size;
  int cuda_device;
  int nvml_device;
};

// A set of ranks, as device code sees it.
struct Team {
  int size;
  int rank;
  int stride;
};

struct Simulation {
  static constexpr uint32_t kMagic = 0x74685283;
  static constexpr float kUnknownTime = -1;

  Preamble preamble;
  float estimated_time;
};

}  // namespace convoke::nccl

// Each function has a second name, by which a profiler that wraps it calls the real one.
#define PROFILING_TWIN(name) [[gnu::alias(#name)]] decltype(name) p##name
