#pragma once

#include "display/picture.hpp"
#include "topology/machine.hpp"

namespace convoke::tool {

// The tree as nested boxes, and below it the distances.
Picture draw(const topology::Machine& machine);

}  // namespace convoke::tool
