// The C ABI: one machine's topology.
#include "boundary.hpp"
#include "os/descriptor.hpp"
#include "topology/discovery.hpp"

using namespace convoke;
using namespace convoke::abi;

struct convoke_topology {
  explicit convoke_topology(topology::Machine found) : machine(std::move(found)) {
    for (const topology::Part& part : machine.parts) {
      std::string& list = device_lists.emplace_back();
      for (const std::string& device : part.devices) list += list.empty() ? device : ',' + device;
    }
  }

  void check(int number, std::string_view name) const {
    if (number < 0 || number >= std::ssize(machine.parts)) {
      refuse("{} is {}, but the parts are 0 to {}", name, number, machine.parts.size() - 1);
    }
  }

  topology::Machine machine;
  std::vector<std::string> device_lists;
};

convoke_status convoke_topology_create(const char* xml_file, convoke_topology** topology) {
  return guarded(nullptr, [&] {
    required(topology, "topology") = nullptr;
    os::reserve_standard_descriptors();
    *topology = new convoke_topology(xml_file == nullptr ? topology::usable_machine()
                                                         : topology::read_machine(xml_file));
  });
}

convoke_status convoke_topology_destroy(convoke_topology* topology) {
  delete topology;
  return CONVOKE_OK;
}

int convoke_topology_size(const convoke_topology* topology) {
  return topology == nullptr ? -1 : static_cast<int>(topology->machine.parts.size());
}

convoke_status convoke_topology_part(const convoke_topology* topology, int number,
                                     convoke_part* part) {
  return guarded(nullptr, [&] {
    required(topology, "topology").check(number, "number");
    const topology::Part& found = topology->machine.parts[number];
    const bool is_bridge = found.kind == CONVOKE_PART_BRIDGE;
    write_struct(
        part,
        {.flags = found.rdma ? uint32_t{CONVOKE_PART_RDMA} : 0,
         .kind = found.kind,
         .parent = found.parent,
         .numa_node = found.numa_node,
         .nearest_nic = found.nearest_nic,
         .name = found.name.c_str(),
         .devices = topology->device_lists[number].c_str(),
         .pci_address = found.pci_address.c_str(),
         .bytes = found.bytes,
         .bits_per_second = is_bridge ? found.pcie_bits_per_second : found.bits_per_second},
        "part");
  });
}

convoke_status convoke_topology_distance(const convoke_topology* topology, int from, int to,
                                         convoke_distance* distance) {
  return guarded(nullptr, [&] {
    const convoke_topology& known = required(topology, "topology");
    known.check(from, "from");
    known.check(to, "to");
    required(distance, "distance") = known.machine.distance(from, to);
  });
}
