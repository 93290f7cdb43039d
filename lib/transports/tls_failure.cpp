#include "transports/tls_failure.hpp"

#include <cerrno>

namespace convoke {

Error tls_failure(int error, RankPair ranks) {
  if (error == ENOMEM) return {CONVOKE_ERROR_SYSTEM, "libssl is out of memory"};
  const char* sign = error == ETIMEDOUT ? "the rest of a TLS record never came"
                                        : "a TLS record failed its integrity check";
  return {CONVOKE_ERROR_PEER_LOST,
          text("the connection from rank {} to rank {} was tampered with or corrupted: {}. Check "
               "the NICs, switches and proxies between their hosts",
               ranks.peer, ranks.own, sign),
          {ranks.peer}};
}

}  // namespace convoke
