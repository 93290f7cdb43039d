// Collects on rank 0 what the ranks know. All ranks call these.
#pragma once

#include <vector>

#include "probe/survey.hpp"
#include "probe/team.hpp"

namespace convoke::tool::probe {

// Each rank's host and NUMA node, which every rank knows from the start.
std::vector<Rank> list_ranks(convoke_comm* comm);

// Adds all else about them, on rank 0.
void gather_ranks(const Team& team, std::vector<Rank>& ranks);

// Rank 0 gets every rank's, and the others get none. The links are in the order of their pairs.
std::vector<Link> gather_links(const Team& team, const std::vector<Link>& own);
std::vector<Rail> gather_rails(const Team& team);

// Gives every rank the pairs of all, ascending and without repeats.
std::vector<Pair> unite_pairs(const Team& team, const std::vector<Pair>& own);

// These give every rank rank 0's value.
bool broadcast_flag(const Team& team, bool flag);
void broadcast_sites(const Team& team, std::vector<Rank>& ranks);

}  // namespace convoke::tool::probe
