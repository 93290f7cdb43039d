#pragma once

#include "base/error.hpp"

namespace convoke {

struct RankPair {
  int own = 0;
  int peer = 0;
};

// Explains the errno of a read or write of network::Tls.
Error tls_failure(int error, RankPair ranks);

}  // namespace convoke
