// The state of a TCP socket's receiving side.
#pragma once

#include <cstddef>

#include "base/time.hpp"

namespace convoke::os {

struct TcpInput {
  size_t unread = 0;
  Duration since_arrival = kForever;
};

TcpInput read_input(int socket);

}  // namespace convoke::os
