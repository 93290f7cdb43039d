#include "network/management.hpp"

#include "network/interfaces.hpp"

namespace convoke::network {

std::set<IpAddress> management_addresses(std::span<const std::string> patterns) {
  if (patterns.empty()) return {};
  std::vector<InterfaceAddress> interfaces = list_interfaces();
  mark_management(interfaces, patterns);
  std::set<IpAddress> addresses;
  for (const InterfaceAddress& entry : interfaces) {
    if (entry.management) addresses.insert(entry.address);
  }
  return addresses;
}

}  // namespace convoke::network
