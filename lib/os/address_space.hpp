// The limit on a process's virtual memory: `ulimit -v`, which batch schedulers often set.
#pragma once

#include <cstdint>
#include <optional>

namespace convoke::os {

std::optional<uint64_t> address_space_limit();

// Throws if mapping this many bytes would leave the program less than a quarter of its limit.
void check_spare_address_space(uint64_t bytes);

}  // namespace convoke::os
