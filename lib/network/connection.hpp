#pragma once

#include <memory>

#include "base/types.hpp"
#include "network/failover/lane_socket.hpp"
#include "network/tls.hpp"
#include "os/descriptor.hpp"
#include "os/shared_memory.hpp"

namespace convoke {

class PathSource;

// Two ranks on one host trade a segment in their handshake, so that a pair which is denied one can
// still use TCP. Its pages exist only once they are touched, and a lane unmaps what it cannot use.
inline constexpr size_t kLargestSharedMessage = size_t{256} * 1024;
inline constexpr size_t kPairSegmentBytes = 15 * kLargestSharedMessage;

// An authenticated stream socket with nothing of the handshake left in it.
struct Connection {
  // Those that both ends allow: shm alone over a Unix socket, and any of the others over TCP.
  TransportSet transports;
  os::Descriptor local_socket;
  os::Mapping segment;                          // with that
  std::shared_ptr<network::LaneSocket> socket;  // or else this one, for TCP
  std::shared_ptr<PathSource> paths;            // null within one host
  std::unique_ptr<network::Tls> tls;            // null if the socket carries plain text
};

}  // namespace convoke
