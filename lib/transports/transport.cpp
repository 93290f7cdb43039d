#include "transports/transport.hpp"

#include "base/error.hpp"
#include "base/types.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace convoke {

std::unique_ptr<Transport> make_transport(convoke_transport kind, const LaneShape& shape) {
  switch (kind) {
    case CONVOKE_TRANSPORT_SHM:
      return make_shm_transport(shape);
    case CONVOKE_TRANSPORT_TCP:
      return make_tcp_transport(shape);
    default:
      fail(CONVOKE_ERROR_UNSUPPORTED, "this build has no {} transport", kTransportNames.at(kind));
  }
}

}  // namespace convoke
