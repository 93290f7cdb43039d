// Finds the hosts that cannot reach each other, before anything depends on them.
#pragma once

#include <optional>

#include "comm.hpp"
#include "probe/survey.hpp"

namespace convoke::tool::probe {

// As create_comm, but the ranks start even if some of them cannot connect.
Comm create_comm_despite_cuts();

struct Reach {
  std::vector<Pair> unreachable;  // hosts; only the pairs that this rank has tried
  std::optional<int> hub;         // if any rank has found such a pair: a rank that all can reach
};

// All ranks call it. It throws if some pair is cut off and no host reaches all the others.
Reach test_reach(convoke_comm* comm, const Survey& survey);

}  // namespace convoke::tool::probe
