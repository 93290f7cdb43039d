#include "rendezvous/roles.hpp"

namespace convoke::rendezvous {

Async<> MeetingContext::pause(Time until, Duration spacing) const {
  const Time now = clock.now();
  const Time next_request = std::max(store.go_idle(), now + spacing * options.size);
  return links.wait(std::max(std::min(next_request, clock.deadline()),
                             std::min(until, now + clock.retry_delay())));
}

Async<network::AddressTable> MeetingContext::read_addresses(std::string key, Time until) const {
  const std::optional<std::string> bytes = co_await store.get(key, until);
  co_return bytes ? network::AddressTable::decode(*bytes) : network::AddressTable();
}

Duration MeetingContext::tree_timeout() const {
  return std::clamp<Duration>(options.connect_timeout(), 2 * reconnect_interval(options.size),
                              std::chrono::hours(24));
}

Error as_seen_by_others(const Error& error, int rank) {
  if (!error.ranks_at_fault.empty()) return error;
  if (error.status == CONVOKE_ERROR_ABORTED) {
    return {error.status, text("rank {} aborted while ranks met", rank), {rank}};
  }
  return {CONVOKE_ERROR_PEER_LOST,
          text("rank {} left while ranks met: {}", rank, error.message),
          {rank}};
}

}  // namespace convoke::rendezvous
