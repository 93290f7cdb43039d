// Finds this host's RDMA ports, and says why any is unusable.
#pragma once

#include <string>
#include <vector>

#include "base/device_report.hpp"
#include "transports/transport.hpp"
#include "transports/verbs/address.hpp"
#include "transports/verbs/device.hpp"

namespace convoke::verbs {

struct Port {
  bool usable() const { return report.problem.empty(); }

  // Examines it again if it may have changed: a port that comes back can have another address.
  void refresh(const RdmaOptions& options);

  DeviceReport report;  // named as in "mlx5_0:1"
  bool wanted = true;   // CONVOKE_RDMA_DEVICES allows it
  const Device* device = nullptr;
  uint8_t number = 0;
  uint8_t gid_index = 0;
  uint16_t partition_index = 0;
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  PortAddress address;
  uint32_t changes_seen = 0;  // AsyncEvents::port_changes() when the port was last examined
};

// An entry for each port, and for each device or name in `options` that yields none. Where the
// kernel lists no device, no library is loaded.
std::vector<Port> find_ports(const RdmaOptions& options);

// What is wrong with the wanted ports, or empty.
std::string list_problems(const std::vector<Port>& ports);

}  // namespace convoke::verbs
