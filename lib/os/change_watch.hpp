#pragma once

#include <poll.h>

#include "os/descriptor.hpp"

namespace convoke::os {

// One handle to sleep on for several descriptors, by edge-triggered epoll. It becomes ready when
// bytes arrive, or when there is room after a write that found none. Unread bytes do not keep it
// so.
class ChangeWatch {
 public:
  ChangeWatch();

  // A descriptor may be added again, which is needed once its number stands for another file.
  void add(int descriptor);
  void remove(int descriptor);

  // Forgets the events so far.
  pollfd arm();

 private:
  Descriptor epoll_;
};

}  // namespace convoke::os
