#include "command.hpp"

namespace convoke::tool {

Command add_plan(CLI::App& /*app*/) { return {}; }

}  // namespace convoke::tool
