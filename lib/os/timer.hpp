#pragma once

#include <poll.h>

#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke::os {

// Something to sleep on, for code that must poll.
class Timer {
 public:
  Timer();

  // The handle becomes ready after `delay`, and stays so until the next call.
  pollfd ring_in(Duration delay);

 private:
  Descriptor descriptor_;
};

}  // namespace convoke::os
