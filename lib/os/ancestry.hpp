#pragma once

#include <string>
#include <vector>

namespace convoke::os {

// The variables that this process started with, then those of its parent, and so on, each as
// "NAME=value" strings that end in a null. The list stops at the first that may not be read.
std::vector<std::string> ancestors_variables();

// Their command lines likewise, each as words that end in a null.
std::vector<std::string> ancestors_commands();

}  // namespace convoke::os
