#include "base/time.hpp"

#include "base/text.hpp"

namespace convoke {

std::string describe(Duration span) {
  if (span == kForever) return "forever";
  const auto milliseconds = std::chrono::round<std::chrono::milliseconds>(span).count();
  if (milliseconds < 1000) return text("{} ms", milliseconds);
  const auto tenths = (milliseconds + 50) / 100;
  return tenths % 10 == 0 ? text("{} s", tenths / 10) : text("{}.{} s", tenths / 10, tenths % 10);
}

}  // namespace convoke
