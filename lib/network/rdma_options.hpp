// How a rank may use its RDMA devices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"

namespace convoke {

// The top bit of a partition key only tells a full member from a limited one.
inline constexpr uint16_t kPartitionBits = 0x7fff;

struct RdmaOptions {
  std::vector<std::string> devices;  // CONVOKE_RDMA_DEVICES: "name" or "name:port"; empty: all
  std::vector<std::string> management_interfaces;  // as in JoinOptions
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  std::optional<uint16_t> partition;  // a P_Key; without one, the first in the port's table
  std::optional<uint8_t> gid_index;   // without one, the port's best GID
  Duration longest_flap = {};         // for which a pair that has lost its last rail waits for one
};

}  // namespace convoke
