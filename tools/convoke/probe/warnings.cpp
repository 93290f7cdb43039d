#include "probe/warnings.hpp"

#include <map>
#include <set>

#include "base/text.hpp"
#include "display/words.hpp"

namespace convoke::tool::probe {
namespace {

// A training job registers buffers of this order.
constexpr uint64_t kEnoughMemlock = uint64_t{1} << 30;

struct SharedCores {
  std::vector<int> ranks;
  size_t cores = 0;
};

// Each set of ranks that are confined to one rank's cores, and outnumber them. No two sets overlap.
std::vector<SharedCores> find_shared_cores(const std::vector<Rank>& ranks) {
  std::map<std::string, std::vector<int>> machines;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const std::string& kernel = ranks[rank].kernel;
    if (ranks[rank].cores.empty()) continue;
    machines[kernel.empty() ? ranks[rank].host_name : kernel].push_back(rank);
  }
  std::vector<SharedCores> all_shared;
  for (auto& [kernel, left] : machines) {
    std::vector<int> widest_first = left;
    std::ranges::sort(widest_first, std::greater(), [&](int r) { return ranks[r].cores.size(); });
    for (const int rank : widest_first) {
      const auto is_confined = [&](int other) {
        return std::ranges::includes(ranks[rank].cores, ranks[other].cores);
      };
      SharedCores shared{.cores = ranks[rank].cores.size()};
      std::ranges::copy_if(left, std::back_inserter(shared.ranks), is_confined);
      if (shared.ranks.size() <= shared.cores) continue;
      all_shared.push_back(std::move(shared));
      std::erase_if(left, is_confined);
    }
  }
  return all_shared;
}

std::string name_hosts(const std::vector<Rank>& ranks, const std::vector<int>& some) {
  constexpr size_t kMostNamed = 4;
  std::set<std::string> unique;
  for (const int rank : some) unique.insert(ranks[rank].host_name);
  std::vector<std::string> names(unique.begin(), unique.end());
  if (names.size() <= kMostNamed) return joined(names);
  names.resize(kMostNamed);
  return text("{} and {} more", joined(names), unique.size() - kMostNamed);
}

void check_mtus(const std::vector<Rank>& ranks, std::vector<Warning>& warnings) {
  struct Subnet {
    std::map<std::pair<uint32_t, std::string>, std::vector<int>> ranks_by_mtu_and_name;
    std::set<std::string> addresses;
    std::set<uint32_t> mtus;
  };
  std::map<std::string, Subnet> subnets;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    for (const Interface& interface : ranks[rank].interfaces) {
      if (interface.mtu == 0) continue;
      Subnet& subnet = subnets[interface.subnet];
      subnet.ranks_by_mtu_and_name[{interface.mtu, interface.name}].push_back(rank);
      subnet.addresses.insert(interface.address);
      subnet.mtus.insert(interface.mtu);
    }
  }
  for (const auto& [prefix, subnet] : subnets) {
    // An address that every host has, as Docker's bridge does, is not a shared subnet.
    if (subnet.mtus.size() < 2 || subnet.addresses.size() < 2) continue;
    std::vector<std::string> sides;
    std::set<int> affected;
    for (const auto& [key, some] : subnet.ranks_by_mtu_and_name) {
      sides.push_back(text("{} on {} of {}", key.first, key.second, name_hosts(ranks, some)));
      affected.insert(some.begin(), some.end());
    }
    warnings.push_back({"mtu",
                        text("MTUs differ on {}: {}. Large packets may be lost; give all one MTU.",
                             prefix, joined(sides, "; ")),
                        {affected.begin(), affected.end()}});
  }
}

void check_memlock(const std::vector<Rank>& ranks, std::vector<Warning>& warnings) {
  std::map<uint64_t, std::vector<int>> by_limit;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const uint64_t limit = ranks[rank].memlock_bytes;
    if (ranks[rank].has_rdma && limit < kEnoughMemlock) by_limit[limit].push_back(rank);
  }
  for (const auto& [limit, some] : by_limit) {
    warnings.push_back(
        {"memlock",
         text("memlock is {} on {}, and RDMA locks all the memory that it moves. Run "
              "`ulimit -l unlimited`, or give Docker `--ulimit memlock=-1`.",
              in_bytes(limit), name_hosts(ranks, some)),
         some});
  }
}

}  // namespace

std::vector<Warning> find_setup_faults(const std::vector<Rank>& ranks) {
  std::vector<Warning> warnings;
  check_mtus(ranks, warnings);
  check_memlock(ranks, warnings);
  for (const SharedCores& shared : find_shared_cores(ranks)) {
    warnings.push_back({"shared_core",
                        text("ranks {} on {} share {}, and will wait for each other. Start fewer "
                             "ranks, or bind each to a core of its own.",
                             in_ranges(shared.ranks), name_hosts(ranks, shared.ranks),
                             counted(shared.cores, "core")),
                        shared.ranks});
  }
  return warnings;
}

std::vector<bool> short_of_cores(const std::vector<Rank>& ranks) {
  std::vector<bool> oversubscribed(ranks.size());
  for (const SharedCores& shared : find_shared_cores(ranks)) {
    for (const int rank : shared.ranks) oversubscribed[rank] = true;
  }
  return oversubscribed;
}

}  // namespace convoke::tool::probe
