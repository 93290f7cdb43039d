#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

namespace convoke {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string name_ranks(std::span<const int> ranks) {
  constexpr size_t kMostNamed = 16;
  std::string names;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (i == kMostNamed) return text("{} and {} more", names, ranks.size() - i);
    names += text("{}rank {}", i == 0 ? "" : ", ", ranks[i]);
  }
  return names;
}

}  // namespace convoke
