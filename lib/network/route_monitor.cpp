#include "network/route_monitor.hpp"

#include "os/route_changes.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {
namespace {

// The kernel announces that a link is down before it removes the link's routes.
constexpr Duration kTimeToSettle = std::chrono::milliseconds(50);

}  // namespace

RouteMonitor::RouteMonitor(EventLoop& loop, const AddressBook& book)
    : book_(book),
      changes_(os::subscribe_to_route_changes()),
      follower_(loop.spawn(follow_changes(loop))) {}

void RouteMonitor::add(MemberId member, const RailEnds& ends,
                       std::weak_ptr<const os::Descriptor> socket, OnRerouted on_rerouted) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.socket.expired(); });
  Entry entry = {member, ends, std::move(socket), std::move(on_rerouted)};
  if (check(entry)) entries_.push_back(std::move(entry));
}

Async<> RouteMonitor::follow_changes(EventLoop& loop) {
  Watch watch(loop, changes_.get());
  for (Time second_look = kNever;;) {
    co_await watch.until_readable(second_look);
    second_look = Clock::now() < second_look ? from_now(kTimeToSettle) : kNever;
    os::discard_route_changes(changes_.get());
    std::erase_if(entries_, [this](const Entry& entry) { return !check(entry); });
  }
}

// Returns whether the connection is still to be watched. A peer that has closed it needs no more
// payload, and a reset would drop what that peer sent last.
bool RouteMonitor::check(const Entry& entry) const {
  const std::shared_ptr<const os::Descriptor> socket = entry.socket.lock();
  if (!socket || !os::is_established(socket->get())) return false;
  const std::string crossing = book_.management_crossing(entry.member, entry.ends);
  if (crossing.empty()) return true;
  entry.on_rerouted(crossing);
  os::abandon_connection(socket->get());
  return false;
}

}  // namespace convoke::network
