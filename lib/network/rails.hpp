// Which of two hosts' interfaces make rails. Both ends work it out from the same addresses.
#pragma once

#include <vector>

#include "network/peer_addresses.hpp"

namespace convoke::network {

struct RailEnds {
  auto operator<=>(const RailEnds&) const = default;

  IpAddress own;
  IpAddress peer;
};

RailEnds ends_of(int socket);

// Rail N is at index N - 1. Swapping the hosts and `own_is_lower` only swaps each rail's ends.
std::vector<RailEnds> pair_interfaces(const HostAddresses& own, const HostAddresses& peer,
                                      bool own_is_lower);

// Whether both pairs of addresses may lie on the same two interfaces.
bool share_interfaces(const RailEnds& a, const RailEnds& b, const HostAddresses& own,
                      const HostAddresses& peer);

}  // namespace convoke::network
