#include "executor/reduction.hpp"

#include <cstring>

#include "base/error.hpp"

namespace convoke {

// The callback's output never overlaps its inputs, so partial results alternate between two halves
// of the workspace.
void Reduction::apply_callback(std::byte* out, std::span<const void* const> sources, size_t bytes,
                               AlignedBuffer& workspace) const {
  const size_t half = round_up(bytes, kCacheLine);
  std::byte* halves = workspace.reserve(2 * half);
  const void* left = sources.front();
  for (size_t i = 1; i < sources.size(); ++i) {
    const bool straight_out = i + 1 == sources.size() && out != left && out != sources[i];
    void* result = straight_out ? out : halves + i % 2 * half;
    const convoke_status status =
        callback(context, left, sources[i], result, elements_in(bytes), dtype);
    if (status != CONVOKE_OK) {
      fail(CONVOKE_ERROR_SYSTEM, "the user's operator returned status {}",
           static_cast<int>(status));
    }
    left = result;
  }
  if (left != out) std::memcpy(out, left, bytes);
}

}  // namespace convoke
