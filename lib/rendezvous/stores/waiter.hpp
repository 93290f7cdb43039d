// Every wait of one rank in one meeting goes through here, so that a stop request ends it.
#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/time.hpp"
#include "os/doorbell.hpp"

namespace convoke {

class Waiter {
 public:
  // `crowd` is the number of ranks that wait for the same thing.
  Waiter(Time deadline, std::stop_token stop, int crowd);

  Time deadline() const { return deadline_; }
  bool expired() const { return Clock::now() >= deadline_; }
  Duration elapsed() const { return Clock::now() - start_; }
  const std::stop_token& stop_token() const { return stop_; }

  // When to give up on a request that a healthy store answers at once. It is a little past the
  // deadline, so that a rank that has run out of time can still find out why.
  Time request_deadline() const;

  // How long to leave between two tries. It grows with the time already spent, so waiting adds a
  // bounded fraction to that, and with the crowd, which may all share a few cores.
  Duration retry_delay() const;

  // These throw CONVOKE_ERROR_ABORTED once a stop has been requested. `poll` may return early.
  void check_stop() const;
  void poll(std::vector<pollfd>& watched, Time until) const;
  void pause(Time until) const;  // for retry_delay() at most

  // Has `action` run once, inside the first wait that lasts until `when`. It must not use the
  // store.
  void set_alarm(Time when, std::function<void()> action);
  void check_alarm() const;  // for waits that do not go through `poll`

  // Allows a moment for last words, even after a stop request.
  void wind_down();

 private:
  Time start_ = Clock::now();
  Time deadline_;
  std::stop_token stop_;
  int crowd_;
  mutable Time alarm_time_ = kNever;
  std::function<void()> alarm_;
  std::optional<os::Doorbell> bell_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace convoke
