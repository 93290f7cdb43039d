// What a pass through a forest asks of ranks and links, in closed form.
#pragma once

#include "algorithms/axes/patterns.hpp"
#include "algorithms/work.hpp"

namespace convoke::axes {

ShapedWork converging_work(const Shape& shape, Cut cut);
ShapedWork spreading_work(const Shape& shape, Cut cut);

// Both, with the partial results kept in the output.
ShapedWork round_trip_work(const Shape& shape, Cut cut);

}  // namespace convoke::axes
