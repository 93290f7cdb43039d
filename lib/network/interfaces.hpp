// This host's interfaces: which of them a rank may use, and how fast they are.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "network/peer_addresses.hpp"
#include "os/nic_state.hpp"

namespace convoke::network {

struct InterfaceAddress {
  uint8_t prefix_bits() const;  // of its subnet, out of 128
  bool subnet_holds(const IpAddress& other) const {
    return address.shares_prefix(other, prefix_bits());
  }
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

// The addresses of the interfaces that match, for transports that choose their own devices.
std::set<IpAddress> management_addresses(std::span<const std::string> patterns);

// The sum over the NICs that are up, in bits per second. It is 0 if any of those is virtual or
// states no speed, since the payload may go through that one.
uint64_t combined_speed(std::span<const os::NicState> nics);

// The `combined_speed` of the interfaces that may carry this rank's payload.
uint64_t host_speed(const JoinOptions& options);

}  // namespace convoke::network
