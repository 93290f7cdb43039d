#include "network/stream.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/wire.hpp"
#include "network/sockets.hpp"

namespace convoke::network {
namespace {

using Cause = BrokenStream::Cause;

// Call it after a read or write that moved nothing. It throws unless waiting may help.
void check_may_wait(ssize_t result, Time until) {
  if (result < 0 && errno == EBADMSG) {
    throw BrokenStream{Cause::nonsense, "its bytes were corrupted or tampered with on the way"};
  }
  if (result == 0 || !would_block()) throw BrokenStream{Cause::closed, "it closed the connection"};
  if (Clock::now() >= until) throw BrokenStream{Cause::silence, "it does not answer"};
}

}  // namespace

std::string make_frame(std::string_view bytes) { return WireWriter().put_string(bytes).bytes(); }

Stream::Stream(EventLoop& loop, os::Descriptor socket)
    : socket_(std::move(socket)), watch_(std::in_place, loop, fd()) {}

Async<> Stream::write(std::string bytes, Time until) {
  while (true) {
    const bool is_open = write_now(bytes);
    if (bytes.empty()) co_return;
    check_may_wait(is_open ? -1 : 0, until);
    co_await watch_->until_writable(until);
  }
}

Async<std::string> Stream::read(size_t count, Time until) {
  constexpr size_t kLargestPiece = size_t{64} << 10;
  std::string bytes;
  while (bytes.size() < count) {
    const size_t most = std::min(count - bytes.size(), kLargestPiece);
    bytes += co_await read_some(most, until);
  }
  co_return bytes;
}

Async<std::string> Stream::read_some(size_t most, Time until) {
  std::string bytes(most, '\0');
  while (true) {
    const ssize_t count = tls ? tls->read(bytes) : ::recv(fd(), bytes.data(), most, 0);
    if (count > 0) {
      bytes.resize(count);
      co_return bytes;
    }
    note_failure(count);
    check_may_wait(count, until);
    co_await watch_->until_readable(until);
  }
}

Async<std::string> Stream::read_frame(size_t limit, Time until) {
  const std::string header = co_await read(sizeof(uint32_t), until);
  const size_t size = WireReader(header).get<uint32_t>();
  if (size > limit) {
    throw BrokenStream{Cause::nonsense,
                       text("its frame of {} bytes is over the limit of {}", size, limit)};
  }
  co_return co_await read(size, until);
}

Async<char> Stream::peek(Time until) {
  const std::optional<char> byte = co_await try_peek(until);
  if (!byte) check_may_wait(has_closed() ? 0 : -1, Time());
  co_return byte.value_or(0);
}

Async<std::optional<char>> Stream::try_peek(Time until) {
  while (true) {
    char byte = 0;
    const ssize_t count = ::recv(fd(), &byte, 1, MSG_PEEK);
    if (count > 0) co_return byte;
    if (count == 0 || !would_block() || Clock::now() >= until) co_return std::nullopt;
    co_await watch_->until_readable(until);
  }
}

bool Stream::write_now(std::string& bytes) {
  std::string_view rest = bytes;
  ssize_t count = 1;
  while (!rest.empty() && count > 0) {
    count = tls ? tls->write(rest) : ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count > 0) rest.remove_prefix(count);
  }
  bytes.erase(0, bytes.size() - rest.size());
  note_failure(count);
  return count > 0 || would_block();
}

// Linux gives EPIPE, and not the reset's own error, if a FIN came first.
void Stream::note_failure(ssize_t result) {
  if (result >= 0 || would_block() || errno == EBADMSG) return;
  const int code = tls ? tls->socket_error() : errno;
  was_reset_ |= code != 0 && code != EPIPE && code != EAGAIN;
}

bool Stream::has_closed() const {
  char byte = 0;
  const ssize_t count = ::recv(fd(), &byte, 1, MSG_PEEK);
  return count == 0 || (count < 0 && !would_block());
}

os::Descriptor Stream::release() {
  watch_.reset();
  return std::move(socket_);
}

}  // namespace convoke::network
