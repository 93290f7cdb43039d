#include "run/cores.hpp"

#include <sched.h>

#include <array>
#include <fstream>
#include <map>
#include <utility>

#include "base/text.hpp"

namespace convoke::tool {
namespace {

constexpr int kMaxCpus = 8192;  // the most that Linux can be built for
using CpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

// The first number in one of a CPU's topology files, which some sandboxes lack.
int read_topology(int cpu, const char* name, int fallback) {
  std::ifstream file(text("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name));
  int value = 0;
  return file >> value ? value : fallback;
}

}  // namespace

std::vector<Cpus> usable_cores() {
  CpuMask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return {};

  std::map<std::pair<int, int>, Cpus> by_place;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof mask, mask.data())) continue;
    const int package = read_topology(cpu, "physical_package_id", 0);
    const int first_sibling = read_topology(cpu, "thread_siblings_list", cpu);
    by_place[{package, first_sibling}].push_back(cpu);
  }
  std::vector<Cpus> cores;
  cores.reserve(by_place.size());
  for (auto& [place, threads] : by_place) cores.push_back(std::move(threads));
  return cores;
}

std::vector<Cpus> share_out(const std::vector<Cpus>& cores, int ranks) {
  const size_t cores_each = cores.size() / ranks;
  if (cores_each == 0) return {};

  // Spare cores fall between the ranks, so that every package is used.
  std::vector<Cpus> shares(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const size_t first = rank * cores.size() / ranks;
    for (size_t core = first; core < first + cores_each; ++core) {
      shares[rank].insert(shares[rank].end(), cores[core].begin(), cores[core].end());
    }
  }
  return shares;
}

void bind_this_process(const Cpus& cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  ::sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace convoke::tool
