#pragma once

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

// The socket closes when the peer goes. One that gives up on the link sends a byte first, since it
// may lack what it was sent.
std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs paths,
                                      std::shared_ptr<network::LaneSocket> socket);

}  // namespace convoke::verbs
