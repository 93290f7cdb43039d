#include "transports/fabric/alarm.hpp"

#include <algorithm>

namespace convoke::fabric {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestNap = 50us;
constexpr Duration kLongestNap = 10ms;

// Every sleep is bounded, in case the wait object misses something, such as a retransmission that
// falls due.
constexpr Duration kLongestSleep = 250ms;

}  // namespace

// Each nap is a third longer than the last, even where waking takes no time.
Duration nap_after(Duration quiet) { return std::min(kShortestNap + quiet / 3, kLongestNap); }

Alarm::Alarm() { watched_.add(timer_.ring_in(kLongestSleep).fd); }

// Without the lock, the control thread could be replacing the connection behind the descriptor.
void Alarm::watch_socket(network::LaneSocket& socket, std::function<void()> on_readable) {
  const auto lock = socket.lock();
  watched_.add_changes_of(socket.fd());
  sockets_[socket.fd()] = std::move(on_readable);
}

void Alarm::ignore_socket(network::LaneSocket& socket) {
  const auto lock = socket.lock();
  if (sockets_.erase(socket.fd()) > 0) watched_.remove(socket.fd());
}

void Alarm::arm(Outlook outlook) {
  if (std::exchange(active_, false)) quiet_since_ = Clock::now();
  armed_ = true;
  set(outlook);
}

void Alarm::disarm(bool rang) {
  if (!std::exchange(armed_, false) || !rang) return;
  watched_.for_each_ready([this](int fd) {
    const auto found = sockets_.find(fd);
    if (found != sockets_.end()) std::function(found->second)();  // which may remove itself
  });
}

void Alarm::set(Outlook outlook) {
  outlook_ = outlook;
  const Duration nap = nap_after(Clock::now() - quiet_since_);
  timer_.ring_in(outlook == Outlook::busy        ? Duration::zero()
                 : outlook == Outlook::uncertain ? nap
                                                 : kLongestSleep);
}

}  // namespace convoke::fabric
