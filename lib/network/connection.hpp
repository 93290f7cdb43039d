#pragma once

#include <memory>

#include "base/types.hpp"
#include "network/failover/lane_socket.hpp"
#include "network/tls.hpp"
#include "os/descriptor.hpp"
#include "os/shared_memory.hpp"

namespace convoke {

class PathSource;

// Two ranks on one host pass a shared segment during their handshake, so that if this fails they
// can still fall back to TCP. Its pages exist only once they are touched, and a lane unmaps what it
// cannot use.
inline constexpr size_t kLargestSharedMessage = size_t{256} * 1024;
inline constexpr size_t kPairSegmentBytes = 15 * kLargestSharedMessage;

// A lane's authenticated connection to one peer. No bytes of the handshake are left in it.
struct Connection {
  // Those that both ends allow: shm alone over a Unix socket, and any of the others over TCP.
  TransportSet transports;
  os::Descriptor local_socket;
  os::Mapping segment;                          // goes with `local_socket`
  std::shared_ptr<network::LaneSocket> socket;  // for TCP, in place of those two
  std::shared_ptr<PathSource> paths;            // null within one host
  std::unique_ptr<network::Tls> tls;            // null if the socket carries plain text
};

}  // namespace convoke
