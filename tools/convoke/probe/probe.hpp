// `convoke probe`: measures every pair of a job's ranks.
#pragma once

#include <optional>
#include <string>

namespace convoke::tool::probe {

struct Options {
  double seconds = 0.2;  // for each pair
  double threshold = 0.5;
  bool one_per_host = false;
  bool json = false;
  bool check = false;
  std::optional<std::string> svg;
  std::optional<std::string> cluster_file;
};

void check(const Options& options);

// Runs as one rank, and returns the exit status. Rank 0 reports.
int run(const Options& options);

}  // namespace convoke::tool::probe
