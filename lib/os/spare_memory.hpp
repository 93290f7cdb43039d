#pragma once

#include <cstdint>

#include "os/cgroups.hpp"

namespace convoke::os {

// The bytes that this process can still take, from the machine and within its cgroups' limits.
uint64_t spare_memory(const Cgroups& cgroups = cgroups_of("memory", ":memory:"));

}  // namespace convoke::os
