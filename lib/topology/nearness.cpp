#include "topology/nearness.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "topology/discovery.hpp"
#include "topology/placement.hpp"

namespace convoke::topology {
namespace {

using Names = std::vector<std::string>;

// Without a topology every name is unknown, which still gives an order.
const Machine& machine_or_nothing() {
  try {
    return this_machine();
  } catch (const Error& error) {
    log(CONVOKE_LOG_INFO, "choosing a NIC blindly: {}", error.message);
    static const Machine* const nothing = new Machine;
    return *nothing;
  }
}

// A name may end in a port or an alias: "mlx5_0:1".
std::vector<int> nics_named(const Machine& machine, const Names& names) {
  std::vector<int> nics;
  for (const std::string& name : names) {
    nics.push_back(machine.nic_named(name.substr(0, name.find(':'))));
  }
  return nics;
}

Names take_turns(const Names& names, const std::vector<std::vector<int>>& ranking, size_t turn) {
  Names ordered;
  for (const std::vector<int>& equals : ranking) {
    for (size_t i = 0; i < equals.size(); ++i) {
      ordered.push_back(names[equals[(turn % equals.size() + i) % equals.size()]]);
    }
  }
  return ordered;
}

std::vector<int> cores_of(const Machine& machine, std::span<const int> cpus) {
  std::vector<int> cores = machine.all(CONVOKE_PART_CORE);
  std::erase_if(cores, [&](int core) {
    return std::ranges::find_first_of(machine.parts[core].cpus, cpus) ==
           machine.parts[core].cpus.end();
  });
  return cores.empty() ? machine.all(CONVOKE_PART_CORE) : cores;
}

}  // namespace

Names nearest_first(const Machine& machine, const Names& names, std::span<const int> cpus,
                    int tie_breaker) {
  const auto ranking = machine.rank_nics(cores_of(machine, cpus), nics_named(machine, names));
  return take_turns(names, ranking, tie_breaker);
}

Names nearest_first(const Machine& machine, const Names& names, std::string_view gpu_pci_address) {
  const int gpu = machine.gpu_at(gpu_pci_address);
  if (gpu == kNoPart || names.empty()) return nearest_first(machine, names, allowed_cpus(), 0);

  const std::vector<int> gpus = machine.all(CONVOKE_PART_GPU);
  const std::vector<int> nics = nics_named(machine, names);
  const int chosen = machine.share_nics(gpus, nics)[std::ranges::find(gpus, gpu) - gpus.begin()];
  const auto ranking = machine.rank_nics({&gpu, 1}, nics);
  const std::vector<int>& best = ranking.front();
  return take_turns(names, ranking, std::ranges::find(best, chosen) - best.begin());
}

Names nearest_few(const Machine& machine, const Names& names, size_t most,
                  std::string_view gpu_pci_address, int rank) {
  std::vector<int> users = cores_of(machine, allowed_cpus());
  size_t turn = rank;
  if (const int gpu = machine.gpu_at(gpu_pci_address); gpu != kNoPart) {
    const std::vector<int> gpus = machine.all(CONVOKE_PART_GPU);
    users = {gpu};
    turn = std::ranges::find(gpus, gpu) - gpus.begin();
  }
  const auto ranking = machine.rank_nics(users, nics_named(machine, names));
  Names best = take_turns(names, {ranking.front()}, turn * most);
  best.resize(std::min(best.size(), most));
  return best;
}

bool are_on_different_numa_nodes(const Machine& machine, const std::string& device_name,
                                 std::string_view gpu_pci_address) {
  const int nic = nics_named(machine, {device_name}).front();
  const int gpu = machine.gpu_at(gpu_pci_address);
  if (nic == kNoPart || gpu == kNoPart) return false;
  // A virtual machine often puts its devices on no node at all.
  return machine.parts[nic].numa_node != kNoPart && machine.parts[gpu].numa_node != kNoPart &&
         machine.distance(gpu, nic) == CONVOKE_DISTANCE_MACHINE;
}

Names nearest_few(Names device_names, size_t most, std::string_view gpu_pci_address, int rank) {
  if (device_names.size() < 2) return device_names;
  return nearest_few(machine_or_nothing(), device_names, most, gpu_pci_address, rank);
}

bool are_on_different_numa_nodes(const std::string& device_name, std::string_view gpu_pci_address) {
  return are_on_different_numa_nodes(machine_or_nothing(), device_name, gpu_pci_address);
}

Names nearest_first(Names device_names, int tie_breaker) {
  if (device_names.size() < 2) return device_names;
  return nearest_first(machine_or_nothing(), device_names, allowed_cpus(), tie_breaker);
}

Names nearest_first(Names device_names, std::string_view gpu_pci_address) {
  if (device_names.size() < 2) return device_names;
  return nearest_first(machine_or_nothing(), device_names, gpu_pci_address);
}

}  // namespace convoke::topology
