#include "transports/tcp/kernel_socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"

namespace convoke::tcp {
namespace {

bool would_block(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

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
  if (!has_read_ahead()) os::acknowledge_now(fd());
}

void KernelSocket::shut_down() { ::shutdown(fd(), SHUT_WR); }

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
