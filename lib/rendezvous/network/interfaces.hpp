// This host's addresses, and which of them a rank may use.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rendezvous/network/address.hpp"

namespace convoke::network {

struct InterfaceAddress {
  bool subnet_holds(const IpAddress& other) const;

  std::string name;
  IpAddress address;
  IpAddress netmask;
};

// Every address that a peer could dial, on the interfaces that are up.
std::vector<InterfaceAddress> list_interfaces();

// Applies JoinOptions::interfaces. Throws, listing what exists, if that leaves nothing.
std::vector<IpAddress> select_addresses(std::span<const InterfaceAddress> interfaces,
                                        std::span<const std::string> patterns);

}  // namespace convoke::network
