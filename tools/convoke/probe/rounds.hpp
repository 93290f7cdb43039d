// Which pairs are measured at the same time.
#pragma once

#include <vector>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

using Round = std::vector<Pair>;

// Every pair once. A rank is in one pair of a round at most, and so is a host's link to the
// network. Each host's ranks are ascending.
std::vector<Round> plan_rounds(const std::vector<std::vector<int>>& ranks_of_host);

}  // namespace convoke::tool::probe
