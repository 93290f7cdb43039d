#pragma once

#include <hwloc.h>

#include "topology/machine.hpp"

namespace convoke::topology {

// Turns a loaded topology into parts. `inspect_nic`, unless null, adds what hwloc does not know.
Machine to_machine(hwloc_topology_t topology, void (*inspect_nic)(Part&));

}  // namespace convoke::topology
