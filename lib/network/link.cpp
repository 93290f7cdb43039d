#include "network/link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "network/sockets.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {
namespace {

constexpr size_t kBytesPerRead = size_t{64} << 10;

}  // namespace

Link::Link(Established connection, Observer& observer)
    : member_(connection.target.member),
      local_(connection.local),
      watch_(std::move(connection.watch)),
      observer_(observer) {
  await_frames();
}

void Link::await_frames() {
  watch_.when_readable([this] {
    if (read_frames()) return await_frames();
    observer_.on_link_closed(member_);
  });
}

// Returns whether the link is still open.
bool Link::read_frames() {
  char bytes[kBytesPerRead];
  const ssize_t got = ::recv(watch_.fd(), bytes, sizeof bytes, 0);
  if (got <= 0) return got < 0 && would_block();
  try {
    reader_.feed({bytes, static_cast<size_t>(got)});
    while (const auto frame = reader_.next()) observer_.on_frame(member_, *frame);
    return true;
  } catch (...) {
    log(CONVOKE_LOG_WARNING, "rank {} sent a bad control frame, so its link is closed: {}", member_,
        current_error().message);
    return false;
  }
}

void Link::send(std::string_view frame) {
  if (!writable_) return;
  append_frame(queue_, frame);
  if (queue_.size() > kLongestSendQueue) {
    log(CONVOKE_LOG_INFO, "rank {} does not read its control link, so it is closed", member_);
    ::shutdown(watch_.fd(), SHUT_RDWR);
    queue_ = std::string();
    writable_ = false;
  } else if (!awaits_room_) {
    keep_writing();
  }
}

void Link::keep_writing() {
  write_queue();
  awaits_room_ = !queue_.empty();
  if (awaits_room_) watch_.when_writable([this] { keep_writing(); });
}

// An error leaves the link open for reading, since the peer's goodbye may still be waiting there.
void Link::write_queue() {
  if (queue_.empty()) return;
  const ssize_t sent = ::send(watch_.fd(), queue_.data(), queue_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    queue_.erase(0, sent);
  } else if (!would_block()) {
    ::shutdown(watch_.fd(), SHUT_RDWR);
    queue_.clear();
    writable_ = false;
  }
}

bool Link::host_responds() const { return local_ || !os::is_retransmitting(watch_.fd()); }

void Link::flush(std::vector<Link*> links, Time deadline) {
  constexpr int kTickMilliseconds = 1;  // an acknowledgement wakes no poll
  while (true) {
    std::erase_if(links, [](Link* link) { return !link->continue_flush(); });
    if (links.empty() || Clock::now() >= deadline) return;
    std::vector<pollfd> sockets;
    sockets.reserve(links.size());
    for (const Link* link : links) {
      const short events = link->queue_.empty() ? POLLIN : POLLIN | POLLOUT;
      sockets.push_back({.fd = link->watch_.fd(), .events = events});
    }
    ::poll(sockets.data(), sockets.size(), kTickMilliseconds);
  }
}

// Returns whether there is more to wait for. Bytes that reach a closed TCP socket reset it, which
// discards whatever it has not yet delivered.
bool Link::continue_flush() {
  write_queue();
  if (queue_.empty()) {
    if (local_ || os::is_acknowledged(watch_.fd())) return false;
    // The peer answers this by closing, which comes sooner than a delayed acknowledgement.
    if (std::exchange(writable_, false)) ::shutdown(watch_.fd(), SHUT_WR);
  }
  char ignored[kBytesPerRead];
  const ssize_t got = ::recv(watch_.fd(), ignored, sizeof ignored, 0);
  return got > 0 || (got < 0 && would_block());
}

}  // namespace convoke::network
