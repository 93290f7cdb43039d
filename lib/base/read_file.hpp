#pragma once

#include <string>

namespace convoke {

// The whole of a file that the user named. Refuses one that is unreadable or absurdly large.
std::string read_file(const std::string& path);

}  // namespace convoke
