// What Linux says of NUMA nodes and caches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace convoke::os {

// -1 if the kernel knows no NUMA nodes.
int numa_node_of_cpu(int cpu);

// Ascending.
std::vector<int> cpus_of_numa_node(int node);

// The bytes in a CPU's data caches, from level 1 on. Empty if the kernel does not say.
std::vector<uint64_t> data_caches_of_cpu(int cpu);

// Sets a mapping's memory policy to prefer the node.
bool prefer_numa_node(void* mapping, size_t bytes, int node);

}  // namespace convoke::os
