#pragma once

#include <cstdio>
#include <string>

#include "base/error.hpp"

namespace convoke::tool {

// Writes to stdout at once. A report that could not be written must not look like a success.
inline void print(const std::string& output) {
  if (std::fputs(output.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    fail_with_errno("write to stdout");
  }
}

}  // namespace convoke::tool
