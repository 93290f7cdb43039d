// Reaches a store that may not be up yet, and whose name may not resolve yet. Each of its addresses
// is tried again and again, so a dead one delays nothing.
#pragma once

#include "network/race.hpp"
#include "rendezvous/meeting_clock.hpp"

namespace convoke {

class StoreDialer {
 public:
  // An address of this host is tried by the Unix socket `local_name` first, if there is one.
  StoreDialer(network::EventLoop& loop, const MeetingClock& clock,
              const std::vector<network::Route>& routes,
              std::optional<network::Credentials> credentials, std::string local_name);

  // The next attempt that has reached a listener or failed. Null at `until`, or if none is left.
  Async<network::Attempt*> next(Time until);

  void retry(network::Attempt& attempt);

  std::string describe_attempts() const { return race_.describe_attempts(); }

 private:
  void add(const std::vector<network::Route>& routes);

  const MeetingClock& clock_;
  const std::string local_name_;
  network::Race race_;
};

}  // namespace convoke
