#pragma once

#include <cstdio>
#include <string>

#include "base/error.hpp"

namespace convoke::tool {

inline void write_file(const std::string& path, const std::string& content) {
  FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) fail_with_errno("write " + path);
  const bool written = std::fputs(content.c_str(), file) >= 0;
  if (std::fclose(file) != 0 || !written) fail_with_errno("write " + path);
}

}  // namespace convoke::tool
