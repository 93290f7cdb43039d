#pragma once

#include "transports/transports.hpp"

namespace convoke {

// A channel that first tries the connection's RDMA transports, best first, and then acts as the one
// that worked, or as TCP. It moves only while both ends are sending or peeking.
std::unique_ptr<Channel> negotiate(Transports& transports, int peer, Connection connection,
                                   std::atomic<convoke_transport>& chosen);

}  // namespace convoke
