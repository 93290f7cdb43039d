// Which interface a packet leaves by.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace convoke::os {

// What the routing table says, or empty if there is no route. Addresses have 4 or 16 bytes, and
// `source` may have none.
std::string outgoing_interface(std::span<const uint8_t> source, std::span<const uint8_t> target);

// Whether an address's packets come only to the interface that holds it. By default, Linux lets any
// of a host's interfaces on that network answer ARP for it.
bool has_strict_arp(const std::string& interface);

// The socket then sends and receives through that interface alone. Before Linux 5.7 this needs
// CAP_NET_RAW.
bool bind_to_interface(int socket, const std::string& interface);

}  // namespace convoke::os
