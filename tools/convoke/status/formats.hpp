// The ways to show a job's status.
#pragma once

#include <array>
#include <span>
#include <string>

#include "status/client.hpp"

namespace convoke::tool {

// In the order of convoke_health and convoke_rank_state.
inline constexpr std::array kHealthNames = {"healthy",   "straggler", "slow_link", "lossy_link",
                                            "dead_link", "stuck",     "failed"};
inline constexpr std::array kRankStateNames = {"running", "stopped", "unreachable", "dead", "left"};

inline const char* state_of(const status::RankReport& rank) {
  return is_known(rank) ? kRankStateNames.at(rank.state) : "unknown";
}

// "Job train-7 (id 1f…): 8 ranks on 4 hosts".
std::string headline(const JobStatus& job);

std::string to_table(const JobStatus& job);
std::string to_json(const JobStatus& job);
std::string to_prometheus(std::span<const JobStatus> jobs);

}  // namespace convoke::tool
