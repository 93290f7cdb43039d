#include "network/failover/route_monitor.hpp"

#include "os/route_changes.hpp"

namespace convoke::network {
namespace {

// The kernel announces that a link is down before it removes the link's routes.
constexpr Duration kTimeToSettle = std::chrono::milliseconds(50);

}  // namespace

RouteMonitor::RouteMonitor(EventLoop& loop, std::function<void()> on_change)
    : changes_(os::subscribe_to_route_changes()),
      follower_(loop.spawn(follow_changes(loop, std::move(on_change)))) {}

Async<> RouteMonitor::follow_changes(EventLoop& loop, std::function<void()> on_change) {
  Watch watch(loop, changes_.get());
  for (Time second_look = kNever;;) {
    co_await watch.until_readable(second_look);
    second_look = Clock::now() < second_look ? from_now(kTimeToSettle) : kNever;
    os::discard_route_changes(changes_.get());
    on_change();
  }
}

}  // namespace convoke::network
