// How the bytes that reach a TCP socket are getting on.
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
