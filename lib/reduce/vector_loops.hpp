// Reduces a vector at a time. This file has no guard, as it is included once for each target.
#include <hwy/highway.h>

#include "reduce/scalar_loops.hpp"
#include "reduce/vector_element.hpp"

HWY_BEFORE_NAMESPACE();
namespace convoke::kernels::HWY_NAMESPACE {

// One reduction of at least a vector's worth of elements.
template <class Format, class Op, class SourceList = Sources>
struct VectorFold {
  using Stored = typename Format::Stored;
  using Lanes = Vectorised<Format>;
  static constexpr size_t kWidth = Lanes::kWidth;
  // Unrolling is slow to compile, so only the common reductions get it.
  static constexpr bool kIsUnrolled = std::same_as<Op, Sum> && sizeof(Stored) > 1;

  // Whole vectors cover the ragged ends too, by overlapping the aligned middle. They are read
  // before anything is written, since `out` may be a source.
  HWY_INLINE void run(size_t count) const {
    const auto first = fold_vector(0);
    const auto last = fold_vector(count - kWidth);
    size_t at = elements_before_alignment();
    if constexpr (kIsUnrolled) {
      for (; at + 4 * kWidth <= count; at += 4 * kWidth) reduce_four_vectors(at);
    }
    for (; at + kWidth <= count; at += kWidth) store(fold_vector(at), at);
    store(first, 0);
    store(last, count - kWidth);
  }

  HWY_INLINE size_t elements_before_alignment() const {
    return -reinterpret_cast<uintptr_t>(out) / sizeof(Stored) % kWidth;
  }

  HWY_INLINE auto fold_vector(size_t at) const {
    auto values = load(0, at);
    for (size_t source = 1; source < sources.size(); ++source) {
      values = combine_vectors<Op>(values, load(source, at));
    }
    return values;
  }

  // Independent chains hide the operator's latency, and share the walk over the sources.
  HWY_INLINE void reduce_four_vectors(size_t at) const {
    auto a = load(0, at);
    auto b = load(0, at + kWidth);
    auto c = load(0, at + 2 * kWidth);
    auto d = load(0, at + 3 * kWidth);
    for (size_t source = 1; source < sources.size(); ++source) {
      a = combine_vectors<Op>(a, load(source, at));
      b = combine_vectors<Op>(b, load(source, at + kWidth));
      c = combine_vectors<Op>(c, load(source, at + 2 * kWidth));
      d = combine_vectors<Op>(d, load(source, at + 3 * kWidth));
    }
    store(a, at);
    store(b, at + kWidth);
    store(c, at + 2 * kWidth);
    store(d, at + 3 * kWidth);
  }

  HWY_INLINE auto load(size_t source, size_t at) const {
    return Lanes::load(static_cast<const Stored*>(sources[source]) + at);
  }

  template <class V>
  HWY_INLINE void store(V values, size_t at) const {
    if constexpr (FloatSum<Format, Op>) {
      if (divisor != 1) values = divide_lanes(values, divisor);
    }
    Lanes::store(values, static_cast<Stored*>(out) + at);
  }

  void* out;
  SourceList sources;
  uint32_t divisor;
};

struct VectorLoops {
  template <class Format, class Op>
  [[gnu::noinline]] static void fold(void* out, Sources sources, size_t count, uint32_t divisor) {
    if (count < Vectorised<Format>::kWidth) {
      return ScalarLoops::fold<Format, Op>(out, sources, count, divisor);
    }
    if constexpr (HasPairLoop<Format, Op>) {
      if (sources.size() == 2 && divisor == 1) {
        return VectorFold<Format, Op, SourcePair>{out, {sources[0], sources[1]}, 1}.run(count);
      }
    }
    VectorFold<Format, Op>{out, sources, divisor}.run(count);
  }
};

}  // namespace convoke::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
