// The management network, for transports that choose their own devices.
#pragma once

#include <set>
#include <span>
#include <string>

#include "network/address.hpp"

namespace convoke::network {

// Of this host's interfaces that match JoinOptions::management_interfaces.
std::set<IpAddress> management_addresses(std::span<const std::string> patterns);

}  // namespace convoke::network
