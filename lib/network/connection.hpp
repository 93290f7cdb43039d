#pragma once

#include <functional>
#include <memory>

#include "base/types.hpp"
#include "network/tls.hpp"
#include "os/descriptor.hpp"
#include "os/shared_memory.hpp"

namespace convoke {

class PathSource;

// Two ranks on one host trade a segment in their handshake, so that a pair which is denied one can
// still use TCP. Its pages exist only once they are touched, and a lane unmaps what it cannot use.
inline constexpr size_t kLargestSharedMessage = size_t{256} * 1024;
inline constexpr size_t kPairSegmentBytes = 15 * kLargestSharedMessage;

// Call it, with the caller's own rank, before payload takes a socket's route. It throws if that
// route crosses the management network. If it later does, the group fails and the socket is reset.
using RouteGuard = std::function<void(int rank, std::weak_ptr<const os::Descriptor> socket)>;

// An authenticated stream socket with nothing of the handshake left in it.
struct Connection {
  // Those that both ends allow: shm alone over a Unix socket, and any of the others over TCP.
  TransportSet transports;
  os::Descriptor socket;
  std::shared_ptr<PathSource> paths;  // null within one host
  os::Mapping segment;                // with a Unix socket
  RouteGuard guard_route;             // null unless one of the two hosts has a management interface
  std::unique_ptr<network::Tls> tls;  // null if the socket carries plain text
};

}  // namespace convoke
