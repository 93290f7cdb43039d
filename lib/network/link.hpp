// A control link: frames in both directions over an established connection.
#pragma once

#include <poll.h>

#include "network/dial.hpp"
#include "network/failover/stall_detector.hpp"

namespace convoke::network {

// A peer that lets more than this many of the largest frames pile up loses the link.
inline constexpr size_t kMostQueuedFrames = 8;

class Link {
 public:
  struct Callbacks {
    std::function<void(std::string_view)> on_frame;  // an exception from it closes the link
    std::function<void()> on_ended;                  // it may destroy the link
  };

  Link(EventLoop& loop, Established connection, size_t largest_frame, Callbacks callbacks);

  // Never calls back.
  void send(std::string_view frame);

  bool host_responds() const;

  // A reset may have come from the network, so it does not show that the peer has closed the link.
  bool was_reset() const { return !is_local_ && stream_.was_reset(); }

  // Whether it has stopped carrying packets. Only repeated calls can tell.
  bool is_stalled();

  // Closes the link with a reset, when another replaces it. The peer would take a FIN for a real
  // close.
  void reset();

  // Advances a close that loses no data. Returns what to poll for, or nothing once it is safe to
  // close.
  std::optional<pollfd> continue_flush();

 private:
  Async<> keep_reading(EventLoop& loop, Callbacks callbacks);
  Async<> keep_writing();
  void write_queue();
  void stop_writing();

  const MemberId member_;
  const bool is_local_;
  const size_t largest_frame_;
  Stream stream_;
  std::string queue_;
  bool is_writable_ = true;
  StallDetector stall_;
  Event has_backlog_;
  Task reader_;
  Task writer_;
};

}  // namespace convoke::network
