#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace convoke {

struct NodeListSummary {
  std::string first;
  bool several = false;
};

// Reads Slurm's compressed form, such as "gpu[01-04,07],rack[1-2]n[1-8]", without expanding it.
std::optional<NodeListSummary> summarise_node_list(std::string_view list);

}  // namespace convoke
