#include "transports/tcp/plain_socket.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace convoke::tcp {
namespace {

// Up to here, copying the parts together costs less than the kernel's handling of a list of them.
constexpr size_t kLargestJoinedWrite = 4096 + sizeof(Frame);

}  // namespace

size_t PlainSocket::write(std::span<iovec> parts) {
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

size_t PlainSocket::read(std::span<std::byte> wanted) {
  const size_t taken = take_buffered(wanted);
  wanted = wanted.subspan(taken);
  if (wanted.empty() || is_at_end()) return taken;

  ahead_begin_ = ahead_end_ = 0;
  if (wanted.size() <= sizeof(Frame)) {
    ahead_end_ = bytes_read(::recv(fd(), ahead_.data(), ahead_.size(), MSG_DONTWAIT));
    return taken + take_buffered(wanted);
  }
  iovec parts[] = {{wanted.data(), wanted.size()}, {ahead_.data(), ahead_.size()}};
  msghdr request = {.msg_iov = parts, .msg_iovlen = 2};
  const size_t size = bytes_read(::recvmsg(fd(), &request, MSG_DONTWAIT));
  const size_t placed = std::min(size, wanted.size());
  ahead_end_ = size - placed;
  return taken + placed;
}

size_t PlainSocket::discard(size_t most) {
  return bytes_read(::recv(fd(), nullptr, most, MSG_DONTWAIT | MSG_TRUNC));
}

size_t PlainSocket::take_buffered(std::span<std::byte> wanted) {
  const size_t size = std::min(wanted.size(), buffered());
  std::copy_n(ahead_.data() + ahead_begin_, size, wanted.data());
  ahead_begin_ += size;
  return size;
}

}  // namespace convoke::tcp
