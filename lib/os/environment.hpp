// Gives another library a setting that it takes only from the environment.
#pragma once

#include <string_view>

namespace convoke::os {

// Does nothing if the variable is set. setenv could free the environment under another thread, so
// this points `environ` at a copy that is never freed.
void set_environment_default(std::string_view name, std::string_view value);

}  // namespace convoke::os
