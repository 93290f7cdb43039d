// A control link: frames in both directions over an established connection.
#pragma once

#include <poll.h>

#include "network/dial.hpp"

namespace convoke::network {

// A peer that lets more than this many of the largest frames pile up loses the link.
inline constexpr size_t kMostQueuedFrames = 8;

class Link {
 public:
  // An exception from `on_frame` closes the link. `on_closed` must destroy it.
  Link(EventLoop& loop, Established connection, size_t largest_frame,
       std::function<void(std::string_view)> on_frame, std::function<void()> on_closed);

  // Never calls back.
  void send(std::string_view frame);

  bool host_responds() const;

  // Works toward a close that loses nothing. Gives what to wait for, or nothing once it is safe.
  std::optional<pollfd> continue_flush();

 private:
  Async<> keep_reading(EventLoop& loop, std::function<void(std::string_view)> on_frame,
                       std::function<void()> on_closed);
  Async<> keep_writing();
  void write_queue();
  void stop_writing();

  const MemberId member_;
  const bool is_local_;
  const size_t largest_frame_;
  Stream stream_;
  std::string queue_;
  bool is_writable_ = true;
  Event has_backlog_;
  Task reader_;
  Task writer_;
};

}  // namespace convoke::network
