// Wakes a lane that sleeps on an endpoint's channels. Most providers move data only while they are
// polled, and not all can say when that is due, so a timer backs up the provider's wait object.
#pragma once

#include <functional>
#include <map>

#include "network/failover/lane_socket.hpp"
#include "os/timer.hpp"
#include "os/watch_list.hpp"

namespace convoke::fabric {

// How long to sleep between polls, when nothing has happened for `quiet`.
Duration nap_after(Duration quiet);

class Alarm {
 public:
  enum class Outlook {
    busy,        // there is work to do now
    uncertain,   // only polling will tell
    dependable,  // the wait object will tell
  };

  Alarm();

  void watch_provider(int fd) { watched_.add(fd); }
  void ignore_provider(int fd) { watched_.remove(fd); }

  // `on_readable` runs in `disarm`.
  void watch_socket(network::LaneSocket& socket, std::function<void()> on_readable);
  void ignore_socket(network::LaneSocket& socket);

  bool armed() const { return armed_; }
  pollfd handle() const { return watched_.handle(); }
  void arm(Outlook outlook);
  void disarm(bool rang);

  // Wakes a sleeping lane, since the wait object may not report work that has been done already.
  void note_activity() {
    active_ = true;
    if (armed_ && outlook_ != Outlook::busy) set(Outlook::busy);
  }

  // Limits the sleep to a short one, for a retry that the wait object will not report.
  void keep_polling() {
    if (armed_ && outlook_ == Outlook::dependable) set(Outlook::uncertain);
  }

 private:
  void set(Outlook outlook);

  os::WatchList watched_;
  os::Timer timer_;
  std::map<int, std::function<void()>> sockets_;
  bool armed_ = false;
  Outlook outlook_ = Outlook::busy;
  bool active_ = true;  // there has been activity since the last `arm`
  Time quiet_since_;
};

}  // namespace convoke::fabric
