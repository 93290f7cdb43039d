#include "network/host_speed.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "network/interfaces.hpp"

namespace convoke::network {

uint64_t combined_speed(std::span<const os::NicState> nics) {
  uint64_t bits_per_second = 0;
  for (const os::NicState& nic : nics) {
    if (nic.down) continue;
    if (nic.is_virtual || nic.bits_per_second == 0) return 0;
    bits_per_second += nic.bits_per_second;
  }
  return bits_per_second;
}

uint64_t host_speed(const JoinOptions& options) {
  if (options.local || options.size == 1) return 0;
  std::vector<InterfaceAddress> interfaces = list_interfaces();
  mark_management(interfaces, options.management_interfaces);
  const std::vector<IpAddress> allowed = select_addresses(interfaces, options.interfaces);

  std::set<std::string> devices;
  std::vector<os::NicState> nics;
  for (const InterfaceAddress& entry : interfaces) {
    const bool carries_payload = !entry.management && !entry.address.is_loopback() &&
                                 std::ranges::count(allowed, entry.address) > 0;
    if (carries_payload && devices.insert(entry.device()).second) {
      nics.push_back(os::nic_state(entry.device()));
    }
  }
  return combined_speed(nics);
}

}  // namespace convoke::network
