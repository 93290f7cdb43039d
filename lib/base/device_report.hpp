#pragma once

#include <string>
#include <utility>
#include <vector>

namespace convoke {

// One entry of `convoke info`: an RDMA port, a libfabric provider or a GPU.
struct DeviceReport {
  std::string name;
  std::vector<std::pair<std::string, std::string>> facts;  // names are lower_case, as in JSON
  std::string problem;                                     // why it is unusable, and the cure
};

}  // namespace convoke
