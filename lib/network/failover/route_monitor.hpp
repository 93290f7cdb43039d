// Tells when this host's routes may have changed.
#pragma once

#include "network/event_loop.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

class RouteMonitor {
 public:
  RouteMonitor(EventLoop& loop, std::function<void()> on_change);

 private:
  Async<> follow_changes(EventLoop& loop, std::function<void()> on_change);

  const os::Descriptor changes_;
  Task follower_;
};

}  // namespace convoke::network
