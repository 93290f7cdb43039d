// Which of hwloc's I/O objects are GPUs and NICs.
#pragma once

#include <hwloc.h>

#include <optional>

#include "topology/machine.hpp"

namespace convoke::topology {

// An object's attribute, fit to print. Empty if it has none.
std::string info(hwloc_obj_t object, const char* name);

// Describes a PCI device, or an OS device that has no PCI parent. The caller must name a GPU.
std::optional<Part> describe_device(hwloc_obj_t object);

Part describe_bridge(hwloc_obj_t bridge);

}  // namespace convoke::topology
