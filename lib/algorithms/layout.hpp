#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "algorithms/tuning.hpp"
#include "topology/cluster_file.hpp"

namespace convoke {

// Where a communicator's ranks run. It is the same on all of them.
struct Layout {
  int size() const { return static_cast<int>(host_of_rank.size()); }
  bool is_one_host() const { return std::ranges::max(host_of_rank) == 0; }
  bool oversubscribed() const { return ranks_per_cpu > 1; }

  // Fills in the racks, the sites, the torus and the links. `listed_hosts` has each rank's host in
  // the file.
  void place_in(const ClusterFile& cluster, std::span<const int> listed_hosts);

  // Whether one link of the torus joins two of its places.
  bool are_neighbours(int place, int other) const;

  std::vector<int> host_of_rank;  // hosts are numbered from 0, in the order of their first ranks
  std::vector<int> numa_node_of_rank;  // the system's number; -1 for a rank that may run on several
  std::vector<int> rack_of_rank;       // numbered as hosts are
  std::vector<int> site_of_rank;       // likewise

  std::vector<int> torus_shape;          // empty if there is no torus
  std::vector<int> torus_place_of_rank;  // an index into the torus, whose last axis varies fastest

  // The slowest link of each class that these ranks use.
  LinkSpeed between_hosts;
  LinkSpeed between_racks;
  LinkSpeed between_sites;

  // The speed of the slowest host's NICs, or 0 if unknown. It can differ in a rerun, so it only
  // sizes windows and never chooses an algorithm.
  uint64_t nic_bits_per_second = 0;

  Tuning tuning;

  // The smallest per-core cache that any rank has, or 0 if unknown.
  uint64_t private_cache_bytes = 0;

  int ranks_per_cpu = 1;  // of the whole job, on the fullest host, rounded up

  bool shared_memory = true;       // every rank allows it
  bool rdma = false;               // every rank offers it
  bool all_may_have_gpus = false;  // every rank's host seems to have a GPU driver
};

}  // namespace convoke
