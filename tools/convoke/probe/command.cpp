#include "command.hpp"

namespace convoke::tool {

Command add_probe(CLI::App& /*app*/) { return {}; }

}  // namespace convoke::tool
