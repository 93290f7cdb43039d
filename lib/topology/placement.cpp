#include "topology/placement.hpp"

#include <algorithm>

#include "os/numa.hpp"
#include "os/processors.hpp"

namespace convoke::topology {

std::vector<int> allowed_cpus() {
  const std::vector<uint64_t> mask = os::allowed_cpus();
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < mask.size() * 64; ++cpu) {
    if (mask[cpu / 64] >> (cpu % 64) & 1) cpus.push_back(cpu);
  }
  return cpus;
}

int confined_numa_node() {
  const std::vector<int> cpus = allowed_cpus();
  const int node = cpus.empty() ? -1 : os::numa_node_of_cpu(cpus.front());
  return node >= 0 && std::ranges::includes(os::cpus_of_numa_node(node), cpus) ? node : -1;
}

CacheSizes cache_sizes() {
  const std::vector<int> cpus = allowed_cpus();
  const std::vector<uint64_t> caches = os::data_caches_of_cpu(cpus.empty() ? 0 : cpus.front());
  if (caches.size() < 2) return {};
  return {.private_bytes = caches[1], .last_level_bytes = caches.back()};
}

bool prefer_numa_node(void* mapping, size_t bytes, int node) {
  return node >= 0 && os::prefer_numa_node(mapping, bytes, node);
}

}  // namespace convoke::topology
