#pragma once

#include <string>

#include "topology/machine.hpp"

namespace convoke::tool {

std::string to_json(const topology::Machine& machine);

}  // namespace convoke::tool
