// What one lane's verbs channels share: the rails, the registered memory and a handle to sleep on.
#pragma once

#include <list>
#include <map>

#include "os/watch_list.hpp"
#include "transports/verbs/rail.hpp"

namespace convoke::verbs {

class Hub {
 public:
  // Throws unless some port becomes a rail.
  explicit Hub(const LaneShape& shape);

  int rank() const { return rank_; }
  const RdmaOptions& options() const { return options_; }
  size_t largest_message() const { return largest_message_; }

  // For payloads that cannot go straight to, or from, the caller's memory.
  Arena& inbound() { return inbound_; }
  Arena& outbound() { return outbound_; }

  // A page of zeros in the outbound arena.
  std::span<const std::byte> probe() const { return {probe_.get(), Arena::kPage}; }

  std::list<Rail>& rails() { return rails_; }  // nearest first

  // If the socket has become ready during a sleep, `disarm` makes the channel check whether its
  // peer has closed it.
  void watch(network::LaneSocket& socket, Channel& channel);
  void forget(network::LaneSocket& socket);

  // Each channel calls these around a sleep. Only the first channel's call does anything.
  pollfd arm();
  void disarm(short ready_events);

 private:
  void add_rails(int ranks);

  int rank_;
  RdmaOptions options_;
  size_t largest_message_;
  Arena inbound_;
  Arena outbound_;
  Arena::Lease probe_;
  std::list<Rail> rails_;
  os::WatchList watched_;
  std::map<int, Channel*> channels_by_socket_;
  bool armed_ = false;
};

}  // namespace convoke::verbs
