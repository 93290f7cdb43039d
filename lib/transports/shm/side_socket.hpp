// The Unix socket beside a pair's segment. It passes further segments, wakes a sleeping peer, and
// closes when the peer dies.
#pragma once

#include <sys/socket.h>

#include <deque>

#include "base/error.hpp"
#include "os/shared_memory.hpp"

namespace convoke::shm {

class SideSocket {
 public:
  explicit SideSocket(os::Descriptor socket) : socket_(std::move(socket)) {}

  int get() const { return socket_.get(); }
  bool closed() const { return closed_; }

  void wake_peer() const { ::send(get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

  // True if there was anything.
  [[gnu::cold]] bool read() {
    auto [closed, any, segment] = os::receive_descriptor(get());
    closed_ = closed_ || closed;
    if (segment) segments_.push_back(std::move(*segment));
    return any;
  }

  // A segment is sent before the cell that names it, but wake-up bytes may be ahead of it.
  os::Descriptor next_segment() {
    while (segments_.empty() && read()) continue;
    if (segments_.empty())
      fail(CONVOKE_ERROR_SYSTEM, "a peer named a segment that it did not pass");
    os::Descriptor segment = std::move(segments_.front());
    segments_.pop_front();
    if (!segment) os::fail_for_lack_of_descriptors();
    return segment;
  }

 private:
  os::Descriptor socket_;
  bool closed_ = false;
  std::deque<os::Descriptor> segments_;
};

}  // namespace convoke::shm
