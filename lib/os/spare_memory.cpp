#include "os/spare_memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/parse.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

struct Names {
  const char* limit;
  const char* usage;
  const char* idle_cache;  // in memory.stat; it counts as used, but the kernel would drop it
};

constexpr Names kVersion1{"/memory.limit_in_bytes", "/memory.usage_in_bytes",
                          "\ntotal_inactive_file "};
constexpr Names kVersion2{"/memory.max", "/memory.current", "\ninactive_file "};

// 0 if the file lacks it.
uint64_t number_after(std::string_view label, const std::string& path) {
  const std::string lines = small_file(path);
  const size_t at = lines.find(label);
  return at == std::string::npos ? 0 : std::strtoull(&lines[at + label.size()], nullptr, 10);
}

// No limit is written "max".
std::optional<uint64_t> bytes_in(const std::string& path) {
  return parse::number(small_file(path), 0, UINT64_MAX);
}

uint64_t less_by(uint64_t amount, uint64_t part) { return amount - std::min(amount, part); }

}  // namespace

uint64_t spare_memory(const Cgroups& cgroups) {
  const Names& names = cgroups.version_2 ? kVersion2 : kVersion1;
  uint64_t spare = 1024 * number_after("MemAvailable:", "/proc/meminfo");
  for (const std::string& folder : cgroups.folders) {
    const std::optional<uint64_t> limit = bytes_in(folder + names.limit);
    if (!limit) continue;
    const uint64_t used = less_by(bytes_in(folder + names.usage).value_or(0),
                                  number_after(names.idle_cache, folder + "/memory.stat"));
    spare = std::min(spare, less_by(*limit, used));
  }
  return spare;
}

}  // namespace convoke::os
