#pragma once

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

// `socket` closes when the peer exits, and what was posted to it then counts as delivered. A peer
// that only gives up on the link keeps it open, and reports there how many messages it has
// received.
std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs paths,
                                      std::shared_ptr<network::LaneSocket> socket);

}  // namespace convoke::verbs
