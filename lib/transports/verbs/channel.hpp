#pragma once

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

// `socket` closes when the peer exits, and what was posted to it then counts as delivered. A peer
// that only gives up on the link writes a byte to the socket first, since it may have missed
// messages.
std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs paths,
                                      std::shared_ptr<network::LaneSocket> socket);

}  // namespace convoke::verbs
