// The real meeting protocol, on simulated hosts, a simulated store and a simulated clock.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "base/time.hpp"

namespace convoke::test {

using namespace std::chrono_literals;

// The processor times were measured on a 2.45 GHz Zen 3, and rounded up.
struct Delays {
  Duration launch = 1s;      // the ranks start at random within it
  Duration latency = 100us;  // one way between hosts, give or take a half
  double bytes_per_second = 1.25e9;
  Duration handshake = 300us;    // at each end
  Duration table_entry = 100ns;  // to encode or decode

  // Convoke's own store has more threads than this, but they contend.
  int own_store_cores = 4;
  Duration own_store_request = 25us;
  int backlog = 4096;  // beyond it, a SYN is dropped and comes again after a second

  Duration outside_store_request = 10us;  // on one thread, as Redis has
};

struct Scenario {
  int size = 2;
  int ranks_per_host = 8;
  bool own_store = true;
  int coordinator = 0;
  uint64_t seed = 1;
  Duration timeout = 600s;
  Delays delays;

  std::set<int> absent;       // never start
  std::set<int> dying;        // end once they have posted their addresses
  std::set<int> unreachable;  // accept no connection
};

struct RankOutcome {
  std::optional<Error> error;
  Duration finished = kForever;
  uint64_t job = 0;
  uint64_t bytes_sent = 0;
  uint64_t requests = 0;
};

struct Outcome {
  std::vector<RankOutcome> ranks;
  size_t table_bytes = 0;
  size_t keys_left = 0;
};

Outcome simulate(const Scenario& scenario);

}  // namespace convoke::test
