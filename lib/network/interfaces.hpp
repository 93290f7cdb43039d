// This host's addresses, and which of them a rank may use.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "network/peer_addresses.hpp"

namespace convoke::network {

struct InterfaceAddress {
  bool subnet_holds(const IpAddress& other) const;
  std::string device() const { return name.substr(0, name.find(':')); }  // eth0, for eth0:1

  std::string name;
  IpAddress address;
  IpAddress netmask;
  bool management = false;
};

// Every address that a peer could dial, on the interfaces that are up.
std::vector<InterfaceAddress> list_interfaces();

// Applies JoinOptions::interfaces. Throws, listing what exists, if that leaves nothing.
std::vector<IpAddress> select_addresses(std::span<const InterfaceAddress> interfaces,
                                        std::span<const std::string> patterns);

// Applies JoinOptions::management_interfaces.
void mark_management(std::span<InterfaceAddress> interfaces, std::span<const std::string> patterns);

// For HostAddresses::nics.
std::map<IpAddress, Nic> nics_of(std::span<const IpAddress> addresses,
                                 std::span<const InterfaceAddress> interfaces);

}  // namespace convoke::network
