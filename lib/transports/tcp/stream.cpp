#include "transports/tcp/stream.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::tcp {
namespace {

// Up to here, copying the parts together costs less than the kernel's handling of a list of them.
constexpr size_t kLargestJoinedWrite = 4096 + sizeof(Header);

}  // namespace

size_t Stream::write(std::span<iovec> parts) {
  if (parts.empty()) return 0;
  constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
  size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  if (size > kLargestJoinedWrite) {
    const msghdr request = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return bytes_moved(::sendmsg(fd(), &request, kFlags));
  }
  std::array<std::byte, kLargestJoinedWrite> joined;
  std::byte* end = joined.data();
  for (const iovec& part : parts) {
    end = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, end);
  }
  return bytes_moved(::send(fd(), joined.data(), size, kFlags));
}

size_t Stream::read(std::span<std::byte> wanted) {
  const size_t taken = take_buffered(wanted);
  return taken == wanted.size() ? taken : taken + receive(wanted.subspan(taken));
}

size_t Stream::discard(size_t most) {
  size_t left = most;
  while (left > 0) {
    if (buffered() == 0) receive({});
    if (buffered() == 0) break;
    const size_t size = std::min(left, buffered());
    ahead_begin_ += size;
    left -= size;
  }
  return most - left;
}

// Closing a socket that has unread bytes resets it, which drops what it has still to send.
bool Stream::wind_down() {
  discard(buffered() + os::unread_bytes(fd()));
  pollfd broken = {fd(), 0, 0};
  return os::unsent_bytes(fd()) == 0 || ::poll(&broken, 1, 0) > 0;
}

size_t Stream::take_buffered(std::span<std::byte> wanted) {
  const size_t size = std::min(wanted.size(), buffered());
  std::copy_n(ahead_.data() + ahead_begin_, size, wanted.data());
  ahead_begin_ += size;
  return size;
}

// Fills `wanted`, and in the same system call reads ahead. Returns the bytes put in `wanted`.
size_t Stream::receive(std::span<std::byte> wanted) {
  std::memmove(ahead_.data(), ahead_.data() + ahead_begin_, buffered());
  ahead_end_ -= std::exchange(ahead_begin_, 0);
  iovec parts[] = {{wanted.data(), wanted.size()},
                   {ahead_.data() + ahead_end_, ahead_.size() - ahead_end_}};
  msghdr request = {.msg_iov = parts, .msg_iovlen = 2};
  const size_t size =
      bytes_moved(wanted.empty() ? ::recv(fd(), parts[1].iov_base, parts[1].iov_len, MSG_DONTWAIT)
                                 : ::recvmsg(fd(), &request, MSG_DONTWAIT));
  const size_t placed = std::min(size, wanted.size());
  ahead_end_ += size - placed;
  return placed;
}

size_t Stream::bytes_moved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  // These are this rank's faults, for which the peer must not be blamed.
  if (result < 0 && (errno == EFAULT || errno == ENOMEM || errno == ENOBUFS || errno == EBADF)) {
    fail_with_errno("move a buffer over TCP");
  }
  closed_ = true;
  return 0;
}

}  // namespace convoke::tcp
