#include "topology/nearness.hpp"

namespace convoke::topology {

std::vector<std::string> nearest_first(std::vector<std::string> device_names, int) {
  return device_names;
}

std::vector<std::string> nearest_first(std::vector<std::string> device_names, std::string_view) {
  return device_names;
}

}  // namespace convoke::topology
