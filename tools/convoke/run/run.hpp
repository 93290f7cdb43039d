// `convoke run`: starts this machine's ranks, and sees them to their end.
#pragma once

#include <string>
#include <vector>

namespace convoke::tool {

struct RunOptions {
  int ranks = 1;  // on each host
  int hosts = 1;
  int host_index = 0;
  std::string store;
  bool bind = true;
  bool keep_going = false;
  bool replace_gloo = false;
  bool replace_nccl = false;
  bool relay_output = true;  // otherwise the ranks write straight to our stdout and stderr
  std::vector<std::string> command;
};

// Returns 0, or the status of the first rank that failed, as a shell would report it.
int run(const RunOptions& options);

}  // namespace convoke::tool
