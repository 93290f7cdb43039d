#include "topology/hwloc/tree.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "topology/hwloc/devices.hpp"

namespace convoke::topology {
namespace {

using Objects = std::vector<hwloc_obj_t>;

Objects siblings_from(hwloc_obj_t first) {
  Objects objects;
  for (; first != nullptr; first = first->next_sibling) objects.push_back(first);
  return objects;
}

std::vector<int> cpus_of(hwloc_obj_t object) {
  std::vector<int> cpus;
  const int last = hwloc_bitmap_last(object->cpuset);
  for (int cpu = 0; cpu <= last; ++cpu) {
    if (hwloc_bitmap_isset(object->cpuset, cpu)) cpus.push_back(cpu);
  }
  return cpus;
}

int index_of(hwloc_obj_t object) {
  return object->os_index == HWLOC_UNKNOWN_INDEX ? object->logical_index : object->os_index;
}

bool has_memory_further_down(hwloc_obj_t object) {
  return std::ranges::any_of(siblings_from(object->first_child), [](hwloc_obj_t child) {
    return child->memory_arity > 0 || has_memory_further_down(child);
  });
}

// The kinds of the devices at or below an I/O object.
std::set<convoke_part_kind> kinds_below(hwloc_obj_t object) {
  std::set<convoke_part_kind> kinds;
  if (object->type == HWLOC_OBJ_BRIDGE) {
    for (hwloc_obj_t child : siblings_from(object->io_first_child)) kinds.merge(kinds_below(child));
  } else if (const auto device = describe_device(object)) {
    kinds.insert(device->kind);
  }
  return kinds;
}

Objects branches_with_devices(hwloc_obj_t object) {
  Objects branches = siblings_from(object->io_first_child);
  std::erase_if(branches, [](hwloc_obj_t branch) { return kinds_below(branch).empty(); });
  return branches;
}

// Nothing for the levels that do not matter here: groups, dies and hardware threads.
std::optional<Part> describe_processor(hwloc_topology_t topology, hwloc_obj_t object) {
  Part part{.cpus = cpus_of(object)};
  const bool is_lone_thread =
      object->type == HWLOC_OBJ_PU &&
      hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, object) == nullptr;
  if (object->parent == nullptr) {
    part.kind = CONVOKE_PART_MACHINE;
    part.name = info(object, "HostName").empty() ? "Machine" : info(object, "HostName");
  } else if (object->type == HWLOC_OBJ_PACKAGE) {
    part.kind = CONVOKE_PART_PACKAGE;
    part.index = index_of(object);
    part.name = text("Package {}", part.index);
    part.model = info(object, "CPUModel");
  } else if (hwloc_obj_type_is_dcache(object->type)) {
    part.kind = CONVOKE_PART_CACHE;
    part.name = text("L{}", object->attr->cache.depth);
    part.bytes = object->attr->cache.size;
  } else if (object->type == HWLOC_OBJ_CORE || is_lone_thread) {
    part.kind = CONVOKE_PART_CORE;
    part.name = text("Core {}", object->logical_index);
  } else {
    return std::nullopt;
  }
  return part;
}

class Builder {
 public:
  explicit Builder(hwloc_topology_t topology) : topology_(topology) {}

  Machine build(void (*inspect_nic)(Part&)) {
    add_processor(hwloc_get_root_obj(topology_), kNoPart);
    find_numa_nodes();
    number_gpus();
    link_gpus();
    const auto latencies = matrix("NUMALatency");
    for (const auto& [ends, latency] : latencies) {
      if (ends.first >= 0) machine_.parts[ends.first].latencies[ends.second] = latency;
    }
    for (Part& part : machine_.parts) {
      if (part.kind == CONVOKE_PART_NIC && inspect_nic != nullptr) inspect_nic(part);
    }
    give_nics(CONVOKE_PART_CORE);
    give_nics(CONVOKE_PART_GPU);
    return std::move(machine_);
  }

 private:
  static constexpr int kNvSwitch = -2;

  int add(hwloc_obj_t object, Part part, int parent) {
    part.parent = parent;
    machine_.parts.push_back(std::move(part));
    return numbers_[object] = std::ssize(machine_.parts) - 1;
  }

  void add_processor(hwloc_obj_t object, int parent) {
    if (auto part = describe_processor(topology_, object)) parent = add(object, *part, parent);

    // hwloc attaches a NUMA node beside the cores and devices that are near it. In a Machine, the
    // nearest node is their parent instead.
    int holder = parent;
    for (hwloc_obj_t node : siblings_from(object->memory_first_child)) {
      if (node->type != HWLOC_OBJ_NUMANODE) continue;
      const bool holds = holder == parent && !has_memory_further_down(object);
      const int number = add(node,
                             {.kind = CONVOKE_PART_NUMA_NODE,
                              .index = index_of(node),
                              .name = text("NUMA {}", index_of(node)),
                              .cpus = holds ? cpus_of(node) : std::vector<int>(),
                              .bytes = node->attr->numanode.local_memory},
                             parent);
      if (holds) holder = number;
    }
    for (hwloc_obj_t child : siblings_from(object->first_child)) add_processor(child, holder);
    for (hwloc_obj_t child : branches_with_devices(object)) add_io(child, holder, false);
  }

  // PCI shows each port as a bridge too, so levels of ports alternate with levels of switches. A
  // port becomes a part only if a GPU shares it with another device.
  void add_io(hwloc_obj_t object, int parent, bool is_port) {
    if (object->type != HWLOC_OBJ_BRIDGE) {
      if (auto device = describe_device(object)) add(object, *device, parent);
      return;
    }
    const Objects branches = branches_with_devices(object);
    if (!is_port || (branches.size() > 1 && kinds_below(object).contains(CONVOKE_PART_GPU))) {
      parent = add(object, describe_bridge(object), parent);
    }
    for (hwloc_obj_t branch : branches) add_io(branch, parent, !is_port);
  }

  // A part's NUMA node is the one above it in the tree, or else the only one below it.
  void find_numa_nodes() {
    std::vector<Part>& parts = machine_.parts;
    std::map<int, std::vector<int>> held;
    for (const int node : machine_.all(CONVOKE_PART_NUMA_NODE)) {
      parts[node].numa_node = node;
      if (machine_.children(node).empty()) continue;
      for (int above = parts[node].parent; above != kNoPart; above = parts[above].parent) {
        held[above].push_back(node);
      }
    }
    for (int number = 0; number < std::ssize(parts); ++number) {
      Part& part = parts[number];
      if (held[number].size() == 1) part.numa_node = held[number].front();
      // A package's own memory may lie outside the cgroup, which brings no other node nearer.
      const bool stands_alone =
          number == 0 || (part.kind == CONVOKE_PART_PACKAGE && part.parent == 0);
      if (part.numa_node == kNoPart && !stands_alone) part.numa_node = parts[part.parent].numa_node;
    }
  }

  // By address, as nvidia-smi does.
  void number_gpus() {
    std::multimap<std::string, Part*> by_address;
    for (const int gpu : machine_.all(CONVOKE_PART_GPU)) {
      by_address.emplace(machine_.parts[gpu].pci_address, &machine_.parts[gpu]);
    }
    int index = 0;
    for (const auto& [address, gpu] : by_address) {
      gpu->index = index++;
      gpu->name = text("GPU {}", gpu->index);
    }
  }

  // All NVSwitches are joined, so any two GPUs that reach one reach each other.
  void link_gpus() {
    const auto links = matrix("NVLinkBandwidth");
    const auto joined = [&](int a, int b) {
      return links.contains({a, b}) || links.contains({b, a});
    };
    for (const int gpu : machine_.all(CONVOKE_PART_GPU)) {
      for (int other = 0; other < std::ssize(machine_.parts); ++other) {
        const bool by_switch = joined(gpu, kNvSwitch) && joined(other, kNvSwitch);
        if (other != gpu && (joined(gpu, other) || by_switch)) {
          machine_.parts[gpu].nvlinks.push_back(other);
        }
      }
    }
  }

  void give_nics(convoke_part_kind kind) {
    const std::vector<int> users = machine_.all(kind);
    const std::vector<int> nics = machine_.all(CONVOKE_PART_NIC);
    if (nics.empty()) return;
    const std::vector<int> chosen = machine_.share_nics(users, nics);
    for (size_t i = 0; i < users.size(); ++i)
      machine_.parts[users[i]].nearest_nic = nics[chosen[i]];
  }

  // What an object in a distance matrix stands for: a part, kNvSwitch or kNoPart.
  int number_of(hwloc_obj_t object) const {
    if (object == nullptr) return kNoPart;
    if (object->subtype != nullptr && object->subtype == std::string_view("NVSwitch")) {
      return kNvSwitch;
    }
    const auto found = numbers_.find(object->type == HWLOC_OBJ_OS_DEVICE ? object->parent : object);
    return found == numbers_.end() ? kNoPart : found->second;
  }

  // The entries that are not zero.
  std::map<std::pair<int, int>, uint64_t> matrix(const char* name) const {
    std::map<std::pair<int, int>, uint64_t> entries;
    unsigned count = 1;
    hwloc_distances_s* found = nullptr;
    if (hwloc_distances_get_by_name(topology_, name, &count, &found, 0) != 0 || count == 0) {
      return entries;
    }
    for (unsigned row = 0; row < found->nbobjs; ++row) {
      for (unsigned column = 0; column < found->nbobjs; ++column) {
        const int from = number_of(found->objs[row]);
        const int to = number_of(found->objs[column]);
        const uint64_t value = found->values[row * found->nbobjs + column];
        if (value != 0 && from != kNoPart && to != kNoPart) entries[{from, to}] = value;
      }
    }
    hwloc_distances_release(topology_, found);
    return entries;
  }

  hwloc_topology_t topology_;
  Machine machine_;
  std::map<hwloc_obj_t, int> numbers_;
};

}  // namespace

Machine to_machine(hwloc_topology_t topology, void (*inspect_nic)(Part&)) {
  return Builder(topology).build(inspect_nic);
}

}  // namespace convoke::topology
