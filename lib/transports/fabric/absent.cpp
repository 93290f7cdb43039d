// Stands for the fabric transport in a build without it.
#include "transports/rdma.hpp"

namespace convoke {

const RdmaKind kFabric = {
    .obstacle = [](const RdmaOptions&, bool) -> std::string { return "this build lacks it"; },
    .report = [](const RdmaOptions&) { return std::vector<DeviceReport>(); },
};

}  // namespace convoke
