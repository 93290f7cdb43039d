#pragma once

#include <string>

namespace convoke {

// For an errno value that means a limit was reached: a space, then a clause in brackets that names
// the limit and the cure. Otherwise an empty string.
std::string limit_behind(int code);

}  // namespace convoke
