// Faults in how a job is set up.
#pragma once

#include <vector>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

std::vector<Warning> find_setup_faults(const std::vector<Rank>& ranks);

// For each rank, whether it is one of a set of ranks that outnumber the cores which they may use.
std::vector<bool> short_of_cores(const std::vector<Rank>& ranks);

}  // namespace convoke::tool::probe
