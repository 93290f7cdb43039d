// What the control thread tells a lane: connections, departures, failover and the failure.
#include <algorithm>

#include "os/tcp_flow.hpp"
#include "progress/lane.hpp"

namespace convoke {
namespace {

Duration round_trip_of(const Connection& connection) {
  if (!connection.socket) return Duration::zero();
  const Duration shortest = os::read_flow(connection.socket->fd()).round_trip;
  return shortest == kForever ? Duration::zero() : shortest;
}

}  // namespace

void Lane::post(ControlEvent event) {
  const bool connected = std::holds_alternative<Connected>(event);
  const bool woken = std::holds_alternative<Woken>(event);
  const bool failed = std::holds_alternative<Failure>(event);
  {
    const std::lock_guard lock(events_mutex_);
    events_.push_back(std::move(event));
    if (woken) is_woken_ = true;
    has_events_ = true;
  }
  doorbell_.ring();
  if (failed) interrupt_operator();
  if (woken || (connected && listens_)) progress_thread_.run_soon();
}

void Lane::read_events() {
  std::vector<ControlEvent> events;
  {
    const std::lock_guard lock(events_mutex_);
    events.swap(events_);
    has_events_ = false;
  }
  if (closed_) return;
  for (ControlEvent& item : events) {
    if (auto* connected = std::get_if<Connected>(&item)) {
      attach(std::move(*connected));
    } else if (const auto* departed = std::get_if<Departed>(&item)) {
      on_departure(*departed);
    } else if (const auto* woken = std::get_if<Woken>(&item)) {
      if (std::ranges::count(woken_, woken->rank) == 0) woken_.push_back(woken->rank);
    } else {
      failure_ = std::get<Failure>(std::move(item));
      apply_failure();
    }
  }
}

void Lane::attach(Connected connected) try {
  auto& [peer, connection] = connected;
  longest_round_trip_ = std::max(longest_round_trip_, round_trip_of(connection));
  if (connection.socket) {
    connection.socket->lock()->wake_lane = [this, rank = peer] { post(Woken{rank}); };
  }
  links_.traffic(peer).has_tls = connection.tls != nullptr;
  links_.attach(peer,
                transports_.open(peer, std::move(connection), links_.traffic(peer).transport));
  if (device_) wrap_channel(peer);
  shown_cpu_ = -1;
  const std::lock_guard lock(events_mutex_);
  connected_peers_.push_back(peer);
} catch (...) {
  fail_locally();
}

// Maintains the channels whose sockets asked for it. True if any of that work has finished.
bool Lane::maintain_woken() {
  if (!is_woken_) return false;
  const size_t finished = std::erase_if(woken_, [this](int peer) {
    Channel* channel = links_.channel(peer);
    return halted_ || channel == nullptr || !channel->maintain();
  });
  const std::lock_guard lock(events_mutex_);
  is_woken_ = !woken_.empty() || has_events_;
  return finished > 0 || !is_woken_;
}

}  // namespace convoke
