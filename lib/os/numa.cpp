#include "os/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

std::string system_file(const std::string& name) {
  return small_file("/sys/devices/system/" + name);
}

// "0-2,8" gives 0, 1, 2 and 8.
std::vector<int> expand(const std::string& list) {
  constexpr uint64_t kMost = 8191;  // Linux's own limit
  std::vector<int> numbers;
  for (const std::string_view range : parse::split(list, ',')) {
    const auto ends = parse::split(range, '-');
    const auto first = parse::number(ends.front(), 0, kMost);
    const auto last = parse::number(ends.back(), 0, kMost);
    if (!first || !last) continue;
    for (uint64_t number = *first; number <= *last; ++number) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

int numa_node_of_cpu(int cpu) {
  for (const int node : expand(system_file("node/online"))) {
    const std::string link = text("/sys/devices/system/cpu/cpu{}/node{}", cpu, node);
    if (::access(link.c_str(), F_OK) == 0) return node;
  }
  return -1;
}

std::vector<int> cpus_of_numa_node(int node) {
  return expand(system_file(text("node/node{}/cpulist", node)));
}

std::vector<uint64_t> data_caches_of_cpu(int cpu) {
  std::vector<uint64_t> caches;
  for (int index = 0;; ++index) {
    const std::string folder = text("cpu/cpu{}/cache/index{}/", cpu, index);
    const std::string type = system_file(folder + "type");
    if (type.empty()) return caches;
    if (type == "Instruction") continue;
    caches.push_back(std::strtoull(system_file(folder + "size").c_str(), nullptr, 10) << 10);
  }
}

bool prefer_numa_node(void* mapping, size_t bytes, int node) {
  std::vector<uint64_t> mask(node / 64 + 1);
  mask.back() = uint64_t{1} << (node % 64);
  // The kernel reads one bit fewer than it is told.
  return ::syscall(SYS_mbind, mapping, bytes, MPOL_PREFERRED, mask.data(), mask.size() * 64 + 1,
                   0) == 0;
}

}  // namespace convoke::os
