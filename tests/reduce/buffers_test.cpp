// Counts, alignment and aliasing, in buffers that notice any access outside them.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "harness.hpp"
#include "support/catch.hpp"

using convoke::type_info;

namespace {

// Memory between two inaccessible pages. What the contents leave free is filled with guard bytes.
class FencedBuffer {
 public:
  FencedBuffer() {
    void* mapping = mmap(nullptr, room_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    start_ = static_cast<uint8_t*>(mapping) + page_;
    REQUIRE(mprotect(start_, room_, PROT_READ | PROT_WRITE) == 0);
  }
  ~FencedBuffer() { munmap(start_ - page_, room_ + 2 * page_); }
  FencedBuffer(const FencedBuffer&) = delete;
  FencedBuffer& operator=(const FencedBuffer&) = delete;

  // Against the first fence, against the second, or a few components from the first.
  void* place(const Bytes& contents, size_t alignment, std::mt19937_64& random) {
    size_ = contents.size();
    const std::array<size_t, 3> offsets{0, room_ - size_, random() % 64 * alignment};
    offset_ = offsets[random() % offsets.size()];
    std::memset(start_, kGuard, room_);
    std::ranges::copy(contents, start_ + offset_);
    return start_ + offset_;
  }

  Bytes contents() const { return {start_ + offset_, start_ + offset_ + size_}; }

  bool guards_are_intact() const {
    return std::memcmp(start_, guards_.data(), offset_) == 0 &&
           std::memcmp(start_ + offset_ + size_, guards_.data(), room_ - offset_ - size_) == 0;
  }

 private:
  static constexpr uint8_t kGuard = 0xa5;
  size_t page_ = sysconf(_SC_PAGESIZE);
  size_t room_ = std::max<size_t>(page_, 16384);
  Bytes guards_ = Bytes(room_, kGuard);
  uint8_t* start_ = nullptr;
  size_t offset_ = 0;
  size_t size_ = 0;
};

class FencedRunner {
 public:
  // The result goes to source number `out`, or to a buffer of its own if there is no such source.
  void reduce(const Problem& problem, const InstructionSet& set, size_t out,
              const Bytes& expected) {
    const std::vector<void*> buffers = place(problem, expected.size());
    const std::vector<const void*> sources(buffers.begin(), buffers.end() - 1);
    problem.kernel(set)(buffers[out], sources, problem.count(), problem.divisor);
    require_only_written(problem, set, out, expected);
  }

  // The second source is the factor, repeated.
  void scale(const Problem& problem, const Bytes& factor, const InstructionSet& set, size_t out,
             const Bytes& expected) {
    const std::vector<void*> buffers = place(problem, expected.size());
    const void* fenced_factor = factor_.place(factor, component_size(problem.dtype), random_);
    (*set.kernels)[problem.dtype].scale(buffers[out], buffers[0], fenced_factor, problem.count());
    require_only_written(problem, set, out, expected);
  }

 private:
  std::vector<void*> place(const Problem& problem, size_t size) {
    std::vector<void*> placed;
    for (size_t i = 0; i <= problem.sources.size(); ++i) {
      const Bytes contents = i < problem.sources.size() ? problem.sources[i] : Bytes(size, 0x5a);
      placed.push_back(buffers_.at(i).place(contents, component_size(problem.dtype), random_));
    }
    return placed;
  }

  void require_only_written(const Problem& problem, const InstructionSet& set, size_t out,
                            const Bytes& expected) const {
    CAPTURE(set.name, problem.dtype, problem.op, problem.count(), out);
    require_same(problem, set, buffers_[out].contents(), expected);
    for (size_t i = 0; i <= problem.sources.size(); ++i) {
      const bool is_input = i != out && i < problem.sources.size();
      if (is_input && buffers_[i].contents() != problem.sources[i]) FAIL("changed source " << i);
      if (!buffers_[i].guards_are_intact()) FAIL("wrote outside buffer " << i);
    }
  }

  std::array<FencedBuffer, 4> buffers_;
  FencedBuffer factor_;
  std::mt19937_64 random_{4};
};

}  // namespace

TEST_CASE("any count and alignment, in place on any source or out of place") {
  FencedRunner runner;
  std::mt19937_64 random(5);
  for_each_type_and_operator([&](convoke_dtype dtype, convoke_op op) {
    for (const size_t count :
         {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 256, 257, 395}) {
      for (const uint32_t sources : {1, 2, 3}) {
        const Problem problem{dtype, op, random_sources(dtype, sources, count, random),
                              op == CONVOKE_AVG ? sources : 1};
        const Bytes expected = problem.reference_result();
        for (const InstructionSet& set : supported_sets()) {
          for (size_t out = 0; out <= sources; ++out) runner.reduce(problem, set, out, expected);
        }
      }
    }
  });
}

TEST_CASE("scaling is a product with the factor") {
  FencedRunner runner;
  std::mt19937_64 random(6);
  for (const convoke_dtype dtype : all_types()) {
    if (dtype == CONVOKE_BOOL) continue;
    for (const size_t bytes : {0, 16, 48, 208, 4096, 4112, 12304}) {
      const size_t count = bytes / type_info(dtype).size;
      const Bytes factor = random_sources(dtype, 1, 1, random)[0];
      Bytes factors(bytes);
      for (size_t i = 0; i < bytes; ++i) factors[i] = factor[i % factor.size()];
      const Problem problem{
          dtype, CONVOKE_PROD, {random_sources(dtype, 1, count, random)[0], factors}};
      const Bytes expected = problem.reference_result();
      for (const InstructionSet& set : supported_sets()) {
        for (const size_t out : {0, 2}) runner.scale(problem, factor, set, out, expected);
      }
    }
  }
}

TEST_CASE("a count of zero takes null buffers") {
  const std::array<const void*, 2> sources{};
  for_each_type_and_operator([&](convoke_dtype dtype, convoke_op op) {
    for (const InstructionSet& set : supported_sets()) {
      CHECK_NOTHROW(
          (*set.kernels)[dtype].reduce[op](nullptr, sources, 0, op == CONVOKE_AVG ? 2 : 1));
    }
  });
}
