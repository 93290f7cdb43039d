#pragma once

#include <poll.h>

#include <span>

#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke::os {

// Lets any thread wake one that sleeps in `wait_for_any`.
class Doorbell {
 public:
  Doorbell();

  void ring() const;
  void reset() const;
  pollfd handle() const { return {event_.get(), POLLIN, 0}; }

 private:
  Descriptor event_;
};

// Sleeps until a handle is ready, a signal comes or the time is up. False only in the last case.
bool wait_for_any(std::span<pollfd> handles, Duration longest);

}  // namespace convoke::os
