// How fast this host can send, by what its NICs say.
#pragma once

#include <cstdint>
#include <span>

#include "network/join_options.hpp"
#include "os/nic_state.hpp"

namespace convoke::network {

// In bits per second, over all that are up. It is 0 if any of those is virtual or states no speed,
// since that one may be where the payload goes.
uint64_t combined_speed(std::span<const os::NicState> nics);

// Of the interfaces that may carry this rank's payload.
uint64_t host_speed(const JoinOptions& options);

}  // namespace convoke::network
