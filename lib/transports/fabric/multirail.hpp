// A pair's channel over several NICs. Each has a channel of its own, and they take the messages by
// turns, so both ends know where the next one is.
#pragma once

#include <memory>
#include <vector>

#include "transports/fabric/channel.hpp"

namespace convoke::fabric {

inline constexpr size_t kMostRails = 4;

using Rails = std::vector<std::unique_ptr<FabricChannel>>;

// Both ends list the rails in the same order. `alarms` watches just their endpoints' alarms, and
// must outlive the channel.
std::unique_ptr<Channel> join_rails(Rails rails, const os::WatchList& alarms);

}  // namespace convoke::fabric
