#include "os/address_space.hpp"

#include <sys/resource.h>

#include <cstdlib>

#include "base/error.hpp"
#include "os/shared_memory.hpp"
#include "os/small_file.hpp"

namespace convoke::os {

std::optional<uint64_t> address_space_limit() {
  rlimit limit = {};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

void check_spare_address_space(uint64_t bytes) {
  const std::optional<uint64_t> limit = address_space_limit();
  if (!limit) return;
  const uint64_t pages = std::strtoull(small_file("/proc/self/statm").c_str(), nullptr, 10);
  if (pages * page_size() + bytes <= *limit / 4 * 3) return;
  fail(CONVOKE_ERROR_SYSTEM, "`ulimit -v` ({} KiB) leaves too little room for a shared segment",
       *limit / 1024);
}

}  // namespace convoke::os
