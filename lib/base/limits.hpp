#pragma once

#include <string>

namespace convoke {

// For an errno value that means a limit was reached: a clause in brackets that names the limit and
// the cure, after a space. Otherwise nothing.
std::string limit_behind(int code);

}  // namespace convoke
