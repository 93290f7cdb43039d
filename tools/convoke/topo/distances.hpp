// The matrix of distances from each GPU to the other GPUs and to the NICs.
#pragma once

#include <string>
#include <vector>

#include "display/grid.hpp"
#include "topology/machine.hpp"

namespace convoke::tool {

// As nvidia-smi writes it: "PIX".
const char* distance_code(convoke_distance distance);

// Without GPUs, its rows are the NUMA nodes. It has none if there are no NICs either.
Grid distance_grid(const topology::Machine& machine);

// Each code with its meaning, in its colour.
std::vector<Grid::Cell> distance_legend();

}  // namespace convoke::tool
