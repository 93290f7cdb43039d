#include "transports/tls_failure.hpp"

#include <cerrno>

namespace convoke {

CorruptConnection::CorruptConnection(RankPair ranks, std::string_view sign)
    : Error(CONVOKE_ERROR_PEER_LOST, "", {ranks.peer}), ranks(ranks), sign(sign) {
  message = describe(text("rank {}", ranks.own), text("rank {}", ranks.peer));
}

std::string CorruptConnection::describe(std::string_view own, std::string_view peer) const {
  return text(
      "the connection from {} to {} was tampered with or corrupted: {}. Check the NICs, switches "
      "and proxies between their hosts",
      peer, own, sign);
}

void fail_with_tls_error(int error, RankPair ranks) {
  if (error == ENOMEM) fail(CONVOKE_ERROR_SYSTEM, "libssl is out of memory");
  throw CorruptConnection(ranks, error == ETIMEDOUT ? "the rest of a TLS record never came"
                                                    : "a TLS record failed its integrity check");
}

}  // namespace convoke
