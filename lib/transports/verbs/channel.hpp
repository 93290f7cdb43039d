#pragma once

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

// Nothing is sent on the socket. It closes when the peer goes, or gives up on the link.
std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs rails, os::Descriptor socket);

}  // namespace convoke::verbs
