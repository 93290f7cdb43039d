// A group is a communicator as the control plane knows it. Ranks are the group's own numbers, and
// members are ranks of the root communicator.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.hpp"

namespace convoke {

using MemberId = int;
using GroupId = uint64_t;

enum class LaneId : uint8_t { collectives, messages };

// Opaque bytes for the layers above. The control plane only carries them.
struct MemberFacts {
  std::string of_host;  // stored once for all the members that give the same
  std::string of_rank;
};

struct Member {
  std::string host_name;
  int pid = 0;
  TransportSet transports;
  MemberFacts facts;
};

}  // namespace convoke
