// How far a rank has come in one communicator. Peers are members of the job.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "base/call.hpp"
#include "base/time.hpp"
#include "network/member.hpp"

namespace convoke::status {

using BytesByTransport = std::array<uint64_t, kTransportNames.size()>;

// A call that has not moved for a while.
struct Stall {
  Call call;
  Time since;
  std::vector<int> peers;
};

struct Progress {
  uint64_t collectives = 0;  // calls made
  uint64_t messages = 0;
  BytesByTransport bytes_sent = {};
  std::map<MemberId, Duration> waited_for;

  std::optional<Call> last_collective;
  bool is_in_collective = false;
  std::array<std::optional<Stall>, 2> stalls;  // by lane
};

}  // namespace convoke::status
