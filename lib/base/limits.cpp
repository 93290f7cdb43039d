#include "base/limits.hpp"

#include <sys/resource.h>

#include <cerrno>

#include "base/text.hpp"

namespace convoke {

std::string limit_behind(int code) {
  if (code == ENOMEM) return " (check `ulimit -v`, and the host's vm.max_map_count)";
  if (code == ENFILE) return " (the host has reached fs.file-max: raise it with `sysctl`)";
  if (code != EMFILE) return "";
  rlimit limit = {};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return text(
      " (`ulimit -n` is {}: raise it and its hard limit, as with LimitNOFILE under systemd or "
      "`--ulimit nofile` in Docker, or keep fewer communicators)",
      limit.rlim_cur);
}

}  // namespace convoke
