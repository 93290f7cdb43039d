// The cgroups whose limits bind this process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace convoke::os {

struct Cgroups {
  bool version_2 = true;
  std::vector<std::string> folders;  // its own first, then each parent; some may not be visible
};

// In version 1 each controller has its own tree, which is mounted at `name`. `marker` is text that
// picks its line in /proc/self/cgroup.
Cgroups cgroups_of(std::string_view name, std::string_view marker);

}  // namespace convoke::os
