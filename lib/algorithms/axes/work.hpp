// The cost model's terms for one pass through a forest: up its trees to reduce (converging), or
// down them to distribute (spreading).
#pragma once

#include "algorithms/axes/patterns.hpp"
#include "algorithms/work.hpp"

namespace convoke::axes {

ShapedWork converging_work(const Shape& shape, Cut cut);
ShapedWork spreading_work(const Shape& shape, Cut cut);

// Up and then down, with the partial results kept in the output.
ShapedWork round_trip_work(const Shape& shape, Cut cut);

}  // namespace convoke::axes
