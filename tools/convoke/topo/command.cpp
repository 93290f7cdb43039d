#include "command.hpp"

namespace convoke::tool {

Command add_topo(CLI::App& /*app*/) { return {}; }

}  // namespace convoke::tool
