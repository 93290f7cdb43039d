#pragma once

#include <memory>

#include "base/types.hpp"
#include "os/descriptor.hpp"

namespace convoke {

class RailSource;

// An authenticated stream socket with nothing of the handshake left in it.
struct Connection {
  // Those that both ends allow: shm alone over a Unix socket, and any of the others over TCP.
  TransportSet transports;
  os::Descriptor socket;
  std::shared_ptr<RailSource> rails;  // null unless other interfaces may join the two ranks
};

}  // namespace convoke
