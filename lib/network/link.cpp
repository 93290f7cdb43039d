#include "network/link.hpp"

#include <sys/socket.h>

#include "base/log.hpp"
#include "network/sockets.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {

Link::Link(EventLoop& loop, Established connection, size_t largest_frame, Callbacks callbacks)
    : member_(connection.target.member),
      is_local_(connection.is_local),
      largest_frame_(largest_frame),
      stream_(std::move(connection.stream)),
      has_backlog_(loop),
      reader_(loop.spawn(keep_reading(loop, std::move(callbacks)))),
      writer_(loop.spawn(keep_writing())) {}

Async<> Link::keep_reading(EventLoop& loop, Callbacks callbacks) {
  std::string fault;
  try {
    while (true) {
      const std::string frame = co_await stream_.read_frame(largest_frame_, kNever);
      callbacks.on_frame(frame);
      co_await loop.sleep_until(Time());
    }
  } catch (const BrokenStream& broken) {
    if (broken.cause == BrokenStream::Cause::nonsense) fault = broken.reason;
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (!fault.empty()) {
    log(CONVOKE_LOG_WARNING, "rank {} sent a bad control frame, so its link is closed: {}", member_,
        fault);
  }
  callbacks.on_ended();
}

void Link::send(std::string_view frame) {
  if (frame.size() > largest_frame_) {
    fail(CONVOKE_ERROR_SYSTEM, "a frame of {} bytes is over the limit of {}", frame.size(),
         largest_frame_);
  }
  if (!is_writable_) return;
  const bool had_backlog = !queue_.empty();
  queue_ += make_frame(frame);
  if (queue_.size() > kMostQueuedFrames * largest_frame_) {
    log(CONVOKE_LOG_INFO, "rank {} does not read its control link, so it is closed", member_);
    stop_writing();
  } else if (!had_backlog) {
    write_queue();
    if (!queue_.empty()) has_backlog_.notify();
  }
}

Async<> Link::keep_writing() {
  while (true) {
    co_await has_backlog_.wait_until(kNever);
    for (; !queue_.empty(); write_queue()) co_await stream_.watch().until_writable(kNever);
  }
}

void Link::write_queue() {
  if (!stream_.write_now(queue_)) stop_writing();
}

// The reader still gets what has arrived, since the peer's goodbye may be there.
void Link::stop_writing() {
  ::shutdown(stream_.fd(), SHUT_RDWR);
  queue_ = std::string();
  is_writable_ = false;
}

bool Link::host_responds() const {
  return is_local_ || (!was_reset() && !os::is_retransmitting(stream_.fd()));
}

bool Link::is_stalled() {
  return !is_local_ && stall_.is_stalled(os::read_flow(stream_.fd()), Clock::now());
}

void Link::reset() {
  if (!is_local_) os::reset_connection(stream_.fd());
}

// Bytes that reach a closed TCP socket reset it, which
// discards whatever it has not yet delivered.
std::optional<pollfd> Link::continue_flush() {
  if (was_reset()) return std::nullopt;
  write_queue();
  if (queue_.empty()) {
    if (is_local_ || os::is_acknowledged(stream_.fd())) return std::nullopt;
    // The peer answers this by closing, which comes sooner than a delayed acknowledgement.
    if (std::exchange(is_writable_, false)) ::shutdown(stream_.fd(), SHUT_WR);
  }
  char ignored[4096];
  const ssize_t got = ::recv(stream_.fd(), ignored, sizeof ignored, 0);
  if (got == 0 || (got < 0 && !would_block())) return std::nullopt;
  return pollfd{stream_.fd(), static_cast<short>(queue_.empty() ? POLLIN : POLLIN | POLLOUT)};
}

}  // namespace convoke::network
