// One machine as plain data: a tree of parts, how far apart they are, and which NIC serves which.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convoke.h"

namespace convoke::topology {

inline constexpr int kNoPart = CONVOKE_NO_PART;

// Parts refer to each other by their place in Machine::parts.
struct Part {
  convoke_part_kind kind;
  int parent = kNoPart;
  int numa_node = kNoPart;    // kNoPart also where several are equally near
  int nearest_nic = kNoPart;  // of a core or a GPU
  int index = -1;             // the system's number for a package or NUMA node; ours for a GPU
  std::string name;
  std::string model;
  std::vector<std::string> devices;  // a NIC's RDMA names come first
  std::string pci_address;
  std::vector<int> cpus;  // in it, ascending
  uint64_t bytes = 0;
  uint64_t bits_per_second = 0;  // of a NIC's wire
  uint64_t pcie_bits_per_second = 0;
  bool is_host_bridge = false;
  bool rdma = false;
  bool down = false;                  // a NIC none of whose ports has a link
  std::vector<int> nvlinks;           // the GPUs and packages that a GPU reaches
  std::map<int, uint64_t> latencies;  // from a NUMA node to the others, in the firmware's units
};

struct Machine {
  std::vector<int> all(convoke_part_kind kind) const;
  std::vector<int> children(int parent) const;

  // kNoPart if there is none.
  int nic_named(std::string_view device) const;
  int gpu_at(std::string_view pci_address) const;

  convoke_distance distance(int from, int to) const;

  // Positions in `nics`, in groups of equals, from the best for the parts in `users` to the worst.
  // `nics` may hold kNoPart, which is worst of all.
  std::vector<std::vector<int>> rank_nics(std::span<const int> users,
                                          std::span<const int> nics) const;

  // For each of `users`, the position in `nics` of one of its best. Equals get even loads.
  std::vector<int> share_nics(std::span<const int> users, std::span<const int> nics) const;

  // Without the cores and caches that hold none of `cpus`. Memory and devices all stay.
  Machine within(std::span<const int> cpus) const;

  std::vector<Part> parts;  // parents first
};

}  // namespace convoke::topology
