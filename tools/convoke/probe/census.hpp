// Collects on rank 0 what the ranks know. All ranks call these.
#pragma once

#include <vector>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// Other ranks learn only each rank's host and NUMA node.
std::vector<Rank> gather_ranks(convoke_comm* comm);

// In the order of their pairs. Other ranks get none.
std::vector<Link> gather_links(convoke_comm* comm, const std::vector<Link>& own);

// These give every rank rank 0's value.
bool broadcast_flag(convoke_comm* comm, bool flag);
std::vector<Pair> broadcast_pairs(convoke_comm* comm, std::vector<Pair> pairs);
void broadcast_sites(convoke_comm* comm, std::vector<Rank>& ranks);

}  // namespace convoke::tool::probe
