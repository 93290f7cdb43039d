// `convoke bench`: times one collective over a range of sizes, and checks its results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convoke.h"
#include "memory/vendor.hpp"

namespace convoke::tool {

struct BenchOptions {
  std::string collective = "allreduce";
  convoke_dtype dtype = CONVOKE_FLOAT32;
  convoke_op op = CONVOKE_SUM;
  int root = 0;
  size_t first_bytes = 8;
  size_t last_bytes = 64 << 20;
  double factor = 2;
  double seconds = 0.05;  // for each measurement, unless `iterations` is set
  int iterations = 0;
  Vendor* gpu = nullptr;  // set if the buffers are on its GPUs, and the calls on a stream
  bool one_kernel = false;
  bool json = false;
};

struct Measurement {
  double microseconds;
  double algorithm_bandwidth;  // GB/s
  double bus_bandwidth;
  uint64_t iterations;
  uint64_t wrong;  // elements, over all ranks
};

struct BenchRow {
  size_t bytes;  // in the larger buffer
  size_t count;  // as passed to the call
  std::optional<Measurement> out_of_place;
  std::optional<Measurement> in_place;
};

struct BenchReport {
  std::string collective;
  std::string type;
  std::optional<std::string> op;
  std::optional<int> root;
  std::string memory;
  int ranks = 0;
  int hosts = 0;
  std::vector<std::string> transports;  // those that carried data
  uint64_t pairs_between_hosts = 0;     // that have connected
  uint64_t encrypted_pairs = 0;
  std::vector<BenchRow> rows;
  uint64_t wrong = 0;
};

// Refuses options that no job could run with.
void check(const BenchOptions& options);

// Runs as one rank of the job that the environment describes. Returns the exit status.
int bench(const BenchOptions& options);

}  // namespace convoke::tool
