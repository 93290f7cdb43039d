// The table of algorithms.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/position.hpp"
#include "algorithms/schedule.hpp"
#include "algorithms/work.hpp"
#include "base/call.hpp"

namespace convoke {

// One way to run one operation. Algorithms of one family share a name across operations.
struct Algorithm {
  std::string_view name;
  Operation operation;
  Schedule (*schedule)(Position);
  // Whether each result is one left fold over the raw inputs of ranks 0, 1, 2 and so on. `exact`
  // mode and operators that do not commute need that. True of every algorithm that does not reduce.
  bool in_rank_order;
  // The algorithm's terms in the cost model. Exactly one of the two is set: `shaped_work`, which
  // counts by axis, if the schedule depends on the layout.
  Work (*work)(int size);
  ShapedWork (*shaped_work)(const Shape& shape) = nullptr;
};

// Of two algorithms that cost the same, the earlier is chosen.
std::span<const Algorithm> all_algorithms();

// Null if the operation has none by that name.
const Algorithm* find_algorithm(Operation operation, std::string_view name);

// Each family's name, once.
std::span<const std::string_view> algorithm_names();

}  // namespace convoke
