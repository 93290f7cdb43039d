// Which pairs are measured at the same time.
#pragma once

#include <vector>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

using Round = std::vector<Pair>;

// Every pair once. A rank is in one pair of a round at most, and so is a host's link to the
// network. Each host's ranks are ascending.
std::vector<Round> plan_rounds(const std::vector<std::vector<int>>& ranks_of_host);

// A site's hosts, each as the list of its ranks.
using Site = std::vector<std::vector<int>>;

// Every pair within each site once, in all sites at the same time.
std::vector<Round> plan_rounds_within(const std::vector<Site>& sites);

// Two pairs for every two sites: one between their first hosts, and one between their last. A
// site's hosts share its uplink, so a site is in one pair of a round at most.
std::vector<Round> plan_rounds_between(const std::vector<Site>& sites);

}  // namespace convoke::tool::probe
