#include "topology/machine.hpp"

#include <algorithm>
#include <compare>
#include <cstdio>
#include <iterator>
#include <numeric>

#include "base/text.hpp"

namespace convoke::topology {
namespace {

template <class Values, class Value>
bool contains(const Values& values, const Value& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// The part itself, its parent, and so on up to the machine.
std::vector<int> lineage(const Machine& machine, int part) {
  std::vector<int> parts;
  for (; part != kNoPart; part = machine.parts[part].parent) parts.push_back(part);
  return parts;
}

// The parts on the way from one to the other, both included. The last is the highest.
std::vector<int> path(const Machine& machine, int from, int to) {
  std::vector<int> parts;
  while (from != to) {
    int& lower = from > to ? from : to;
    parts.push_back(lower);
    lower = machine.parts[lower].parent;
  }
  parts.push_back(from);
  return parts;
}

bool reaches_by_nvlink(const Machine& machine, int gpu, int other) {
  if (contains(machine.parts[gpu].nvlinks, other)) return true;
  // A link to a package serves its cores and memory, but not its devices.
  const Part& part = machine.parts[other];
  const bool is_on_chip = !part.cpus.empty() || part.kind == CONVOKE_PART_NUMA_NODE;
  return is_on_chip && std::ranges::any_of(machine.parts[gpu].nvlinks, [&](int package) {
           return contains(lineage(machine, other), package);
         });
}

bool are_on_one_card(const Part& a, const Part& b) {
  const auto slot = [](const Part& part) {
    return part.pci_address.substr(0, part.pci_address.rfind('.'));
  };
  return a.parent == b.parent && !a.pci_address.empty() && slot(a) == slot(b);
}

// The reasons to prefer another NIC, the most serious first.
struct Drawbacks {
  auto operator<=>(const Drawbacks&) const = default;

  bool unknown = false;
  bool no_rdma = false;
  bool down = false;
  bool slow_port = false;
  convoke_distance distance = CONVOKE_DISTANCE_SELF;
  bool other_package = false;
  uint64_t numa_latency = 0;
  uint64_t slowness = 0;
};

// Exports and many virtual NICs give no wire speed. The PCIe link then shows what the card is for.
uint64_t speed_of(const Part& nic) {
  return nic.bits_per_second != 0 ? nic.bits_per_second : nic.pcie_bits_per_second;
}

// One of about 1 Gbit/s, which is slower than any way across the machine to another NIC.
bool is_slow_port(const Part& nic) {
  constexpr uint64_t kFastestSlowWire = 2'500'000'000;
  constexpr uint64_t kFastestSlowPcie = 16'000'000'000;  // four lanes of PCIe 2, for four ports
  const uint64_t limit = nic.bits_per_second != 0 ? kFastestSlowWire : kFastestSlowPcie;
  return speed_of(nic) != 0 && speed_of(nic) <= limit;
}

Drawbacks drawbacks(const Machine& machine, int user, int nic) {
  if (nic == kNoPart) return {.unknown = true};
  const Part& card = machine.parts[nic];
  Drawbacks result{.no_rdma = !card.rdma,
                   .down = card.down,
                   .slow_port = is_slow_port(card),
                   .distance = machine.distance(user, nic),
                   .slowness = UINT64_MAX - speed_of(card)};
  if (result.distance != CONVOKE_DISTANCE_MACHINE) return result;

  result.other_package = path(machine, user, nic).back() == 0;
  if (const int node = machine.parts[user].numa_node; node != kNoPart) {
    const auto& latencies = machine.parts[node].latencies;
    if (latencies.contains(card.numa_node)) result.numa_latency = latencies.at(card.numa_node);
  }
  return result;
}

}  // namespace

std::vector<int> Machine::all(convoke_part_kind kind) const {
  std::vector<int> found;
  for (int part = 0; part < std::ssize(parts); ++part) {
    if (parts[part].kind == kind) found.push_back(part);
  }
  return found;
}

std::vector<int> Machine::children(int parent) const {
  std::vector<int> found;
  for (int part = parent + 1; part < std::ssize(parts); ++part) {
    if (parts[part].parent == parent) found.push_back(part);
  }
  return found;
}

int Machine::nic_named(std::string_view device) const {
  for (const int nic : all(CONVOKE_PART_NIC)) {
    if (contains(parts[nic].devices, device)) return nic;
  }
  return kNoPart;
}

int Machine::gpu_at(std::string_view pci_address) const {
  // GPU drivers write capitals, and NVML a longer domain.
  unsigned domain = 0, bus = 0, device = 0, function = 0;
  std::sscanf(std::string(pci_address).c_str(), "%x:%x:%x.%x", &domain, &bus, &device, &function);
  const std::string wanted = text("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
  for (const int gpu : all(CONVOKE_PART_GPU)) {
    if (parts[gpu].pci_address == wanted) return gpu;
  }
  return kNoPart;
}

convoke_distance Machine::distance(int from, int to) const {
  if (from == to) return CONVOKE_DISTANCE_SELF;
  if (reaches_by_nvlink(*this, from, to) || reaches_by_nvlink(*this, to, from)) {
    return CONVOKE_DISTANCE_NVLINK;
  }
  if (are_on_one_card(parts[from], parts[to])) return CONVOKE_DISTANCE_ONE_SWITCH;

  const std::vector<int> way = path(*this, from, to);
  const Part& top = parts[way.back()];
  if (top.is_host_bridge) return CONVOKE_DISTANCE_HOST_BRIDGE;
  if (top.kind == CONVOKE_PART_BRIDGE) {
    const auto is_switch = [this](int part) { return parts[part].kind == CONVOKE_PART_BRIDGE; };
    return std::ranges::count_if(way, is_switch) == 1 ? CONVOKE_DISTANCE_ONE_SWITCH
                                                      : CONVOKE_DISTANCE_SWITCHES;
  }
  const int node = parts[from].numa_node;
  return node != kNoPart && node == parts[to].numa_node ? CONVOKE_DISTANCE_NUMA_NODE
                                                        : CONVOKE_DISTANCE_MACHINE;
}

std::vector<std::vector<int>> Machine::rank_nics(std::span<const int> users,
                                                 std::span<const int> nics) const {
  std::map<Drawbacks, std::vector<int>> equals;
  for (int position = 0; position < std::ssize(nics); ++position) {
    Drawbacks least{.unknown = true};
    for (const int user : users) least = std::min(least, drawbacks(*this, user, nics[position]));
    equals[least].push_back(position);
  }
  std::vector<std::vector<int>> ranking;
  ranking.reserve(equals.size());
  for (auto& [least, positions] : equals) ranking.push_back(std::move(positions));
  return ranking;
}

std::vector<int> Machine::share_nics(std::span<const int> users, std::span<const int> nics) const {
  std::vector<std::vector<int>> best;
  for (const int& user : users) best.push_back(rank_nics({&user, 1}, nics).front());

  // The users with the fewest NICs to choose from choose first.
  std::vector<int> turns(users.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::sort(turns, {}, [&](int user) { return std::pair(best[user].size(), user); });

  std::vector<int> loads(nics.size());
  std::vector<int> chosen(users.size());
  for (const int user : turns) {
    chosen[user] = std::ranges::min(best[user], {}, [&](int nic) { return loads[nic]; });
    ++loads[chosen[user]];
  }
  return chosen;
}

Machine Machine::within(std::span<const int> cpus) const {
  std::vector<Part> narrowed = parts;
  std::vector<bool> kept(parts.size());
  for (int number = std::ssize(parts) - 1; number >= 0; --number) {
    Part& part = narrowed[number];
    std::erase_if(part.cpus, [&](int cpu) { return !contains(cpus, cpu); });
    const bool needs_cpus = part.kind == CONVOKE_PART_CORE || part.kind == CONVOKE_PART_CACHE;
    if (!needs_cpus || !part.cpus.empty()) kept[number] = true;
    if (kept[number] && part.parent != kNoPart) kept[part.parent] = true;
  }

  Machine result;
  std::map<int, int> renumbered = {{kNoPart, kNoPart}};
  for (int number = 0; number < std::ssize(parts); ++number) {
    if (!kept[number]) continue;
    renumbered[number] = std::ssize(result.parts);
    result.parts.push_back(std::move(narrowed[number]));
  }
  for (Part& part : result.parts) {
    for (int* link : {&part.parent, &part.numa_node, &part.nearest_nic}) *link = renumbered[*link];
    for (int& link : part.nvlinks) link = renumbered[link];
    std::map<int, uint64_t> latencies;
    for (const auto& [node, latency] : part.latencies) latencies[renumbered[node]] = latency;
    part.latencies = std::move(latencies);
  }
  return result;
}

}  // namespace convoke::topology
