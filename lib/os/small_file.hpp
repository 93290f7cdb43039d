#pragma once

#include <string>

namespace convoke::os {

// A file in /sys or /proc, without the spaces around it. Empty if it cannot be read.
std::string small_file(const std::string& path);

}  // namespace convoke::os
