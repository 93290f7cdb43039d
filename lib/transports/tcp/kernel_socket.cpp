#include "transports/tcp/kernel_socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace convoke::tcp {
namespace {

// Up to here, copying the parts together costs less than the kernel's handling of a list of them.
constexpr size_t kLargestJoinedWrite = 4096 + sizeof(Frame);

bool would_block(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

size_t KernelSocket::write(std::span<iovec> parts) {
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

size_t KernelSocket::read(std::span<std::byte> wanted) {
  const size_t taken = take_buffered(wanted);
  wanted = wanted.subspan(taken);
  if (wanted.empty() || at_end_) return taken;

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

size_t KernelSocket::discard(size_t most) {
  return bytes_read(::recv(fd(), nullptr, most, MSG_DONTWAIT | MSG_TRUNC));
}

bool KernelSocket::has_room() {
  pollfd handle = {fd(), POLLOUT | POLLRDHUP, 0};
  ::poll(&handle, 1, 0);
  hung_up_ |= (handle.revents & ~POLLOUT) != 0;
  return handle.revents == POLLOUT;
}

os::TcpFlow KernelSocket::status() {
  const os::TcpFlow flow = os::read_flow(fd());
  hung_up_ |= flow.peer_has_closed;
  at_end_ |= flow.peer_has_closed && os::unread_bytes(fd()) == 0;
  return flow;
}

void KernelSocket::limit_unsent(size_t bytes) { os::limit_unsent_bytes(fd(), bytes); }

void KernelSocket::acknowledge() {
  if (buffered() == 0) os::acknowledge_now(fd());
}

void KernelSocket::shut_down() { ::shutdown(fd(), SHUT_WR); }

size_t KernelSocket::take_buffered(std::span<std::byte> wanted) {
  const size_t size = std::min(wanted.size(), buffered());
  std::copy_n(ahead_.data() + ahead_begin_, size, wanted.data());
  ahead_begin_ += size;
  return size;
}

size_t KernelSocket::bytes_read(ssize_t result) {
  at_end_ |= result <= 0 && !would_block(result);
  return bytes_moved(result);
}

size_t KernelSocket::bytes_moved(ssize_t result) {
  if (result > 0) return static_cast<size_t>(result);
  if (would_block(result)) return 0;
  // These are this rank's faults, for which the peer must not be blamed.
  if (result < 0 && (errno == EFAULT || errno == ENOMEM || errno == ENOBUFS || errno == EBADF)) {
    fail_with_errno("move a buffer over TCP");
  }
  hung_up_ = true;
  return 0;
}

}  // namespace convoke::tcp
