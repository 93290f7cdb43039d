#include "base/copy.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/catch.hpp"

namespace convoke::test {
namespace {

TEST_CASE("a copy writes its bytes and no others, however far into a page its target leads") {
  constexpr size_t kGap = size_t{4} * 4096;
  const size_t size = GENERATE(0, 1, 127, 128, 191, 2048, 2049, 4096, 10'007);
  const size_t lead = GENERATE(0, 1, 16, 31, 32, 4095);
  const bool past_caches = GENERATE(false, true);
  CAPTURE(size, lead, past_caches);
  std::vector<uint8_t> memory(3 * kGap);
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<uint8_t>(i % 251);
  std::vector<uint8_t> expected = memory;
  std::copy_n(expected.data(), size, &expected[kGap + lead]);

  (past_caches ? copy_past_caches : copy)(&memory[kGap + lead], memory.data(), size);
  CHECK((memory == expected));
}

}  // namespace
}  // namespace convoke::test
