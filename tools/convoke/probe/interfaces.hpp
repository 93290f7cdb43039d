// Finds a slow interface on a host that has several.
#pragma once

#include <set>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// An interface is slow if its rails to nearly all other hosts of its site, or from them, are below
// `threshold` times the typical rate of rails through interfaces of that name.
std::vector<SlowInterface> find_slow_interfaces(const Survey& survey, double threshold);

// The pairs of hosts that have several rails, of which one has no figure yet.
std::set<Pair> find_unmeasured_rails(const Survey& survey);

}  // namespace convoke::tool::probe
