#include "network/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "base/error.hpp"
#include "base/name_filter.hpp"

namespace convoke::network {
namespace {

std::vector<std::string> names_of(std::span<const InterfaceAddress> interfaces) {
  std::vector<std::string> names;
  for (const InterfaceAddress& entry : interfaces) names.push_back(entry.name);
  return names;
}

[[noreturn]] void refuse_patterns(std::span<const InterfaceAddress> interfaces,
                                  std::span<const std::string> patterns) {
  std::string given;
  for (const std::string& pattern : patterns) given += (given.empty() ? "" : ",") + pattern;
  std::string existing;
  for (const InterfaceAddress& entry : interfaces) {
    existing +=
        text("{}{} ({})", existing.empty() ? "" : ", ", entry.name, entry.address.to_string());
  }
  refuse(
      "CONVOKE_INTERFACES={} matches no interface that is up and has an address; this host has {}",
      given, existing.empty() ? "none" : existing);
}

}  // namespace

uint8_t InterfaceAddress::prefix_bits() const {
  uint8_t bits = 128;
  for (const uint8_t byte : netmask.significant_bytes()) bits -= 8 - std::popcount(byte);
  return bits;
}

std::vector<InterfaceAddress> list_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) fail_with_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);

  std::vector<InterfaceAddress> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto address = IpAddress::of(entry->ifa_addr);
    const auto netmask = IpAddress::of(entry->ifa_netmask);
    if ((entry->ifa_flags & IFF_UP) == 0 || !address || !netmask) continue;
    if (!address->needs_scope()) interfaces.push_back({entry->ifa_name, *address, *netmask});
  }
  return interfaces;
}

std::vector<IpAddress> select_addresses(std::span<const InterfaceAddress> interfaces,
                                        std::span<const std::string> patterns) {
  const std::vector<std::string> names = names_of(interfaces);
  std::vector<IpAddress> selected;
  for (const InterfaceAddress& entry : interfaces) {
    if (name_filter::allows(patterns, entry.name, names) &&
        std::ranges::count(selected, entry.address) == 0) {
      selected.push_back(entry.address);
    }
  }
  if (selected.empty() && !patterns.empty()) refuse_patterns(interfaces, patterns);
  return selected;
}

void mark_management(std::span<InterfaceAddress> interfaces,
                     std::span<const std::string> patterns) {
  const std::vector<std::string> names = names_of(interfaces);
  for (InterfaceAddress& entry : interfaces) {
    entry.management = !patterns.empty() && !entry.address.is_loopback() &&
                       name_filter::allows(patterns, entry.device(), names);
  }
}

std::map<IpAddress, Nic> nics_of(std::span<const IpAddress> addresses,
                                 std::span<const InterfaceAddress> interfaces) {
  std::map<IpAddress, Nic> nics;
  std::map<std::string, uint8_t> numbers;
  for (const InterfaceAddress& entry : interfaces) {
    if (std::ranges::count(addresses, entry.address) == 0) continue;
    const uint8_t number = numbers.try_emplace(entry.device(), numbers.size()).first->second;
    nics.try_emplace(entry.address, Nic{number, entry.prefix_bits(), entry.management});
  }
  return nics;
}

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
