// Finds this user's jobs on this host, and asks each for its report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "status/verdict.hpp"

namespace convoke::tool {

struct JobStatus {
  std::string id;
  status::Report report;
  status::Verdict verdict;
};

// If no rank of this host answers, nothing is known of the job's other ranks.
inline bool is_known(const status::RankReport& rank) {
  return !rank.host_name.empty() || rank.pid != 0;
}

// The jobs with this name or id, or else all of them. It takes under 2 s.
std::vector<JobStatus> ask_jobs(const std::optional<std::string>& wanted);

}  // namespace convoke::tool
