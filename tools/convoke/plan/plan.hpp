// `convoke plan`: says which algorithm a call would use, why, and how long it would take.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/layout.hpp"
#include "algorithms/tiling.hpp"
#include "base/call.hpp"

namespace convoke::tool {

// A hypothetical job, as the flags describe it. Zero or empty means that a flag was not given.
struct JobShape {
  std::string cluster_file;
  int hosts = 0;
  std::vector<int> ranks_per_host = {1};  // repeats over the hosts
  int numa_nodes = 1;
  int racks = 0;
  int sites = 0;
  std::vector<int> torus;
  LinkSpeed link;
  LinkSpeed rack_link;
  LinkSpeed site_link;
  int ranks_per_cpu = 1;
  bool shared_memory = true;
  bool rdma = false;
};

Layout layout_of(const JobShape& job);

struct PlanOptions {
  JobShape job;
  Operation operation = Operation::allreduce;
  uint64_t bytes = 16 << 20;  // in the larger buffer
  bool exact = false;
  std::string algorithm;
};

struct PlanReport {
  struct Tier {
    std::string members;
    int widest;
  };

  struct Candidate {
    std::string algorithm;
    double microseconds;
    double fixed_microseconds;  // the part that does not grow with the bytes
    std::string limited_by;
    std::string objection;  // why it was not weighed, or empty
  };

  struct Range {
    std::optional<uint64_t> most_bytes;  // none in the last
    std::string algorithm;
  };

  int ranks = 0;
  int hosts = 0;
  std::vector<Tier> tiers;  // innermost first
  std::string collective;
  uint64_t bytes = 0;
  size_t tile_bytes = 0;
  size_t window_tiles = 0;
  Sent sent;  // the most of any rank
  std::string reason;
  std::vector<Candidate> candidates;  // the chosen one, then the others from the quickest
  std::vector<Range> ranges;
};

PlanReport make_plan(const PlanOptions& options);

std::string to_text(const PlanReport& report);
std::string to_json(const PlanReport& report);

}  // namespace convoke::tool
