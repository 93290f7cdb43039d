// Which of two hosts' interfaces make rails. Both ends work it out from the same two cards.
#pragma once

#include <vector>

#include "network/card.hpp"

namespace convoke::network {

struct RailEnds {
  bool operator==(const RailEnds&) const = default;

  IpAddress own;
  IpAddress peer;
};

// Rail N is at index N - 1. Swapping the cards and `own_is_lower` only swaps each rail's ends.
std::vector<RailEnds> pair_interfaces(const Card& own, const Card& peer, bool own_is_lower);

// Whether a connection between these addresses already uses the rail's interfaces.
bool covers(const RailEnds& connection, const RailEnds& rail, const Card& own, const Card& peer);

}  // namespace convoke::network
