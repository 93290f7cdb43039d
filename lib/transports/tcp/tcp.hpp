#pragma once

#include "transports/transport.hpp"

namespace convoke {

std::unique_ptr<Transport> make_tcp_transport(const LaneShape& shape);

}  // namespace convoke
