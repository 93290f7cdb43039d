// Which launcher started this process, when several have left their variables.
#pragma once

#include <optional>

#include "settings/launchers.hpp"

namespace convoke {

// Throws an Error that names two launchers if they disagree and neither is known to be inside.
std::optional<Launcher> innermost_launcher(const Environment& environment);

}  // namespace convoke
