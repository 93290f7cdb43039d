// What to say when a pair's TLS fails.
#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace convoke {

struct RankPair {
  int own = 0;
  int peer = 0;
};

// What came from the peer is not what it sent.
struct CorruptConnection : Error {
  CorruptConnection(RankPair ranks, std::string_view sign);

  // The message, with fuller names for the two ranks.
  std::string describe(std::string_view own, std::string_view peer) const;

  RankPair ranks;
  std::string_view sign;
};

// `error` is the errno of a read or write of network::Tls.
[[noreturn]] void fail_with_tls_error(int error, RankPair ranks);

}  // namespace convoke
