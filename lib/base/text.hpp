// Formatting for messages. Only text.cpp compiles fmt's engine, which keeps builds quick and libfmt
// out of the library's run-time needs.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>

namespace convoke {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
#if FMT_VERSION >= 100000  // fmt 12 deprecates the conversion, and fmt 9 has nothing else
  return format_text(pattern.get(), fmt::make_format_args(arguments...));
#else
  return format_text(pattern, fmt::make_format_args(arguments...));
#endif
}

// "rank 2, rank 3", ending in "and 40 more" when there are too many to read.
std::string name_ranks(std::span<const int> ranks);

}  // namespace convoke
