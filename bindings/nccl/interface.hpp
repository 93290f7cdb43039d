// The binary interface of NCCL 2.28, under names of our own. The tests compare it with nccl.h.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace convoke::nccl {

inline constexpr int kVersion = 22809;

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
};

enum class Type : int32_t { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, e4m3, e5m2 };

enum class Operator : int32_t { sum, product, max, min, average, first_created };

enum class Residence : int32_t { device, host };
// NOLINTEND(performance-enum-size)

inline constexpr int kNoColor = -1;
inline constexpr int kShrinkAborts = 1;

using Handle = struct OpaqueCommunicator*;
using Stream = void*;
using UniqueId = std::array<char, 128>;

// How each struct that may grow begins.
struct Preamble {
  size_t size;
  uint32_t magic;
  uint32_t version;
};

// The fields after these only tune NCCL's own kernels and networks.
struct Config {
  static constexpr uint32_t kMagic = 0xcafebeef;
  static constexpr int kUnset = INT_MIN;

  Preamble preamble;
  int blocking;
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
