#pragma once

#include "base/time.hpp"

namespace convoke::os {

// The shortest that the kernel has seen on a connection. Zero unless it is TCP.
Duration round_trip_of(int socket);

}  // namespace convoke::os
