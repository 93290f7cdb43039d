// One GPU thread's share of a DeviceTask. It is plain C++, so the host can run it too. The operator
// is chosen at run time, which costs little beside the loads and keeps the compiled kernels small.
#pragma once

#include "memory/cuda/mailbox.hpp"
#include "reduce/element.hpp"

#ifdef __CUDACC__
#define CONVOKE_INLINE __device__ __forceinline__
#define CONVOKE_OUTLINE __device__ __noinline__
#define CONVOKE_UNROLL _Pragma("unroll")
#define CONVOKE_ROLL _Pragma("unroll 1")
#else
#define CONVOKE_INLINE inline
#define CONVOKE_OUTLINE inline
#define CONVOKE_UNROLL
#define CONVOKE_ROLL
#endif

namespace convoke::cuda {

// Integers are held as unsigned, and these read them as signed.
template <class Op>
struct Signed {};

template <class Op, std::unsigned_integral T>
CONVOKE_INLINE T combine(Signed<Op>, T a, T b) {
  using S = std::make_signed_t<T>;
  return static_cast<T>(kernels::combine(Op{}, static_cast<S>(a), static_cast<S>(b)));
}

template <std::unsigned_integral T>
CONVOKE_OUTLINE T divide_integer(T sum, uint32_t divisor, bool is_signed) {
  if (!is_signed) return kernels::divide(sum, divisor);
  return static_cast<T>(kernels::divide(static_cast<std::make_signed_t<T>>(sum), divisor));
}

// The GPU's own conversions give the same bits as the CPU's, in far fewer instructions.
struct Half : kernels::Float16 {
#ifdef __CUDACC__
  CONVOKE_INLINE static float widen(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }

  CONVOKE_INLINE static uint16_t narrow(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return kernels::is_nan(value) ? uint16_t{kNan} : bits;
  }
#endif
};

// kCount neighbouring elements, as they are combined.
template <class Format, size_t kCount>
class Accumulator {
 public:
  using Stored = typename Format::Stored;
  using Wide = typename Format::Wide;

  struct alignas(kCount > 1 ? kPackBytes : alignof(Stored)) Pack {
    Stored elements[kCount];
  };

  CONVOKE_INLINE explicit Accumulator(Pack first) {
    CONVOKE_UNROLL
    for (size_t i = 0; i < kCount; ++i) values_[i] = Format::widen(first.elements[i]);
  }

  CONVOKE_INLINE void add(convoke_op op, bool is_signed, Pack pack) {
    using namespace kernels;
    const Accumulator term(pack);
    if (op == CONVOKE_PROD) return apply(Product{}, term);
    if constexpr (std::is_arithmetic_v<Wide>) {
      if (op == CONVOKE_SUM) return apply(Sum{}, term);
      if (op == CONVOKE_MIN && !is_signed) return apply(Minimum{}, term);
      if (op == CONVOKE_MAX && !is_signed) return apply(Maximum{}, term);
    }
    if constexpr (std::is_integral_v<Wide>) {
      if (op == CONVOKE_MIN) return apply(Signed<Minimum>{}, term);
      if (op == CONVOKE_MAX) return apply(Signed<Maximum>{}, term);
      if (op == CONVOKE_BAND) return apply(BitAnd{}, term);
      if (op == CONVOKE_BOR) return apply(BitOr{}, term);
      if (op == CONVOKE_BXOR) return apply(BitXor{}, term);
    }
  }

  CONVOKE_INLINE void divide(uint32_t divisor, bool is_signed) {
    CONVOKE_UNROLL
    for (Wide& value : values_) {
      if constexpr (std::is_integral_v<Wide>) value = divide_integer(value, divisor, is_signed);
      if constexpr (std::is_floating_point_v<Wide>) value = kernels::divide(value, divisor);
    }
  }

  CONVOKE_INLINE Pack result() const {
    Pack pack;
    CONVOKE_UNROLL
    for (size_t i = 0; i < kCount; ++i) pack.elements[i] = Format::narrow(values_[i]);
    return pack;
  }

 private:
  template <class Op>
  CONVOKE_INLINE void apply(Op op, const Accumulator& term) {
    CONVOKE_UNROLL
    for (size_t i = 0; i < kCount; ++i) values_[i] = combine(op, values_[i], term.values_[i]);
  }

  Wide values_[kCount];
};

// Which packs a thread takes: `first`, and every `stride` after it.
struct Share {
  size_t first;
  size_t stride;
};

// Folds the packs of kCount elements that lie between two byte offsets.
template <class Format, size_t kCount>
CONVOKE_INLINE void fold_packs(const DeviceTask& task, convoke_op op, size_t begin, size_t end,
                               Share share) {
  using Sum = Accumulator<Format, kCount>;
  using Pack = typename Sum::Pack;
  const bool is_signed = task.dtype <= CONVOKE_INT64;
  const unsigned terms = task.scales ? 2 : task.source_count;
  const uint32_t divisor = task.divisor;
  Pack factors;
  CONVOKE_UNROLL
  for (auto& factor : factors.elements) {
    factor = *reinterpret_cast<const typename Sum::Stored*>(task.factor);
  }

  CONVOKE_ROLL
  for (size_t at = begin + share.first * sizeof(Pack); at < end;
       at += share.stride * sizeof(Pack)) {
    // Each load starts before the one ahead of it is used, so that two are in flight.
    const Pack first = *reinterpret_cast<const Pack*>(task.sources[0] + at);
    Pack next = factors;
    if (task.source_count > 1) next = *reinterpret_cast<const Pack*>(task.sources[1] + at);
    Sum sum(first);
    CONVOKE_ROLL
    for (unsigned term = 2; term <= terms; ++term) {
      const Pack current = next;
      if (term < terms) next = *reinterpret_cast<const Pack*>(task.sources[term] + at);
      sum.add(op, is_signed, current);
    }
    if (divisor != 1) sum.divide(divisor, is_signed);
    *reinterpret_cast<Pack*>(task.out + at) = sum.result();
  }
}

template <class Format>
CONVOKE_OUTLINE void fold(const DeviceTask& task, convoke_op op, Share share) {
  auto addresses = reinterpret_cast<uintptr_t>(task.out);
  CONVOKE_ROLL
  for (unsigned i = 0; i < task.source_count; ++i) {
    addresses |= reinterpret_cast<uintptr_t>(task.sources[i]);
  }
  const size_t packed = addresses % kPackBytes == 0 ? task.bytes / kPackBytes * kPackBytes : 0;
  fold_packs<Format, kPackBytes / sizeof(typename Format::Stored)>(task, op, 0, packed, share);
  fold_packs<Format, 1>(task, op, packed, task.bytes, share);
}

CONVOKE_INLINE void fill_bytes(std::byte* out, std::byte value, size_t bytes, Share share) {
  for (size_t at = share.first; at < bytes; at += share.stride) out[at] = value;
}

CONVOKE_INLINE void copy_bytes(std::byte* to, const std::byte* from, size_t bytes, Share share) {
  using Pack = Accumulator<kernels::Integer<uint32_t>, kPackBytes / sizeof(uint32_t)>::Pack;
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from);
  const size_t packs = addresses % kPackBytes == 0 ? bytes / kPackBytes : 0;
  for (size_t pack = share.first; pack < packs; pack += share.stride) {
    reinterpret_cast<Pack*>(to)[pack] = reinterpret_cast<const Pack*>(from)[pack];
  }
  for (size_t at = packs * kPackBytes + share.first; at < bytes; at += share.stride) {
    to[at] = from[at];
  }
}

CONVOKE_INLINE void perform(const DeviceTask& task, Share share) {
  using namespace kernels;
  if (task.source_count == 0) return fill_bytes(task.out, task.factor[0], task.bytes, share);
  const convoke_op op = task.scales ? CONVOKE_PROD : task.op == CONVOKE_AVG ? CONVOKE_SUM : task.op;
  switch (task.dtype) {
    case CONVOKE_INT8:
    case CONVOKE_UINT8:
      return fold<Integer<uint8_t>>(task, op, share);
    case CONVOKE_INT16:
    case CONVOKE_UINT16:
      return fold<Integer<uint16_t>>(task, op, share);
    case CONVOKE_INT32:
    case CONVOKE_UINT32:
      return fold<Integer<uint32_t>>(task, op, share);
    case CONVOKE_INT64:
    case CONVOKE_UINT64:
      return fold<Integer<uint64_t>>(task, op, share);
    case CONVOKE_BOOL:
      return fold<Bool>(task, op == CONVOKE_SUM ? CONVOKE_BOR : op, share);
    case CONVOKE_FLOAT8_E4M3:
      return fold<Float8E4M3>(task, op, share);
    case CONVOKE_FLOAT8_E5M2:
      return fold<Float8E5M2>(task, op, share);
    case CONVOKE_FLOAT16:
      return fold<Half>(task, op, share);
    case CONVOKE_BFLOAT16:
      return fold<BFloat16>(task, op, share);
    // A complex sum is the sum of its components.
    case CONVOKE_COMPLEX64:
      if (op == CONVOKE_PROD) return fold<Complex<float>>(task, op, share);
      [[fallthrough]];
    case CONVOKE_FLOAT32:
      return fold<Float<float>>(task, op, share);
    case CONVOKE_COMPLEX128:
      if (op == CONVOKE_PROD) return fold<Complex<double>>(task, op, share);
      [[fallthrough]];
    default:
      return fold<Float<double>>(task, op, share);
  }
}

}  // namespace convoke::cuda
