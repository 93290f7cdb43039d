#include "settings/node_list.hpp"

#include <string>

#include "fuzz/support.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto nodes = convoke::summarise_node_list(fuzz::as_text(data, size));
  if (!nodes) return 0;
  const auto alone = convoke::summarise_node_list(nodes->first);
  fuzz::require(alone && alone->first == nodes->first && !alone->several,
                "the first node is a list of itself alone");
  const auto longer = convoke::summarise_node_list("head," + nodes->first);
  fuzz::require(longer && longer->first == "head" && longer->several, "a list can be extended");
  return 0;
}
