#include "os/cgroups.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

// The path on the line of /proc/self/cgroup that holds `marker`.
std::string cgroup_path(std::string_view marker) {
  const std::string lines = text("\n{}\n", small_file("/proc/self/cgroup"));
  const size_t line = lines.find(marker);
  const size_t start = line == std::string::npos ? line : lines.find('/', line);
  return start == std::string::npos ? "" : lines.substr(start, lines.find('\n', start) - start);
}

}  // namespace

Cgroups cgroups_of(std::string_view name, std::string_view marker) {
  Cgroups cgroups{::access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0};
  const std::string mount = cgroups.version_2 ? "/sys/fs/cgroup" : text("/sys/fs/cgroup/{}", name);
  std::string path = cgroup_path(cgroups.version_2 ? "\n0::" : marker);
  for (;; path.resize(path.rfind('/'))) {
    cgroups.folders.push_back(mount + path);
    if (path.empty()) return cgroups;
  }
}

}  // namespace convoke::os
