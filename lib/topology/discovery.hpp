// Makes a Machine with hwloc.
#pragma once

#include <string>

#include "topology/machine.hpp"

namespace convoke::topology {

// All that the process's cgroup allows, whatever its threads are bound to. The first call is slow,
// and later ones share its answer.
const Machine& this_machine();

// this_machine(), less the cores that the calling thread may not use.
Machine usable_machine();

// Reads an hwloc export. An error names the file, the line and the cause.
Machine read_machine(const std::string& xml_file);

}  // namespace convoke::topology
