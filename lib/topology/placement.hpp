// Where the calling thread runs. These read a few small files, and so are cheap enough for every
// communicator's creation, which a walk of the machine with hwloc is not. None throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace convoke::topology {

// The CPUs that the thread may use, ascending.
std::vector<int> allowed_cpus();

// The system's number for the NUMA node that holds every CPU the thread may use; -1 if none does.
int confined_numa_node();

// Of the first CPU that the thread may use. 0 where the system does not say.
struct CacheSizes {
  uint64_t private_bytes = 0;  // level 2
  uint64_t last_level_bytes = 0;
};
CacheSizes cache_sizes();

// Asks that a mapping's pages come from `node`, whoever touches them first. Call it before any is
// touched. It is only a hint: false says that `node` is -1, or that the system declined.
bool prefer_numa_node(void* mapping, size_t bytes, int node);

}  // namespace convoke::topology
