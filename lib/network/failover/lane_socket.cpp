#include "network/failover/lane_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "network/address_book.hpp"

namespace convoke::network {
namespace {

using State = ResumableStream::State;

// These errors are local, so they must not be blamed on the peer or the network.
ssize_t checked(ssize_t result) {
  if (result < 0 && (errno == EFAULT || errno == ENOMEM || errno == ENOBUFS || errno == EBADF)) {
    fail_with_errno("move a buffer over TCP");
  }
  return result;
}

LaneSocket::Monitoring monitoring_needed(const LaneSocket::Shared& socket) {
  using enum LaneSocket::Monitoring;
  if (socket.stream.needs_connection() || socket.is_closed) return urgent;
  if (socket.stream.state() == State::over) return none;
  if (socket.needs_peer_lane) return close;
  if (socket.stream.keeps_bytes()) return socket.stream.undelivered() > 0 ? close : occasional;
  return socket.is_awaited && socket.stream.may_resume() ? occasional : none;
}

}  // namespace

LaneSocket::Lock::~Lock() {
  const Monitoring needed = monitoring_needed(shared_);
  if (needed <= shared_.monitoring || !shared_.wake_keeper) return;
  shared_.monitoring = needed;
  shared_.wake_keeper();
}

pollfd LaneSocket::handle(short events) {
  return {lock()->stream.needs_connection() ? -1 : fd_, events, 0};
}

bool LaneSocket::has_room() {
  const Lock socket = lock();
  if (socket->stream.is_replaying()) socket->stream.flush();
  if (socket->stream.state() != State::open || socket->stream.is_replaying()) return false;
  pollfd handle = {fd_, POLLOUT | POLLRDHUP, 0};
  ::poll(&handle, 1, 0);
  if ((handle.revents & ~POLLOUT) != 0) socket->stream.status();
  return handle.revents == POLLOUT;
}

void LaneSocket::limit_unsent(size_t bytes) {
  const Lock socket = lock();
  os::limit_unsent_bytes(fd_, unsent_limit_ = bytes);
}

void LaneSocket::check_route() {
  const std::string crossing = lock()->crossing;
  if (!crossing.empty()) fail(CONVOKE_ERROR_PEER_LOST, "{}; {}", crossing, kManagementAdvice);
}

// A socket that is between connections is not checked, since `resume` checks its next route.
void LaneSocket::set_use(Use use) {
  lock()->use = use;
  if (!lock()->stream.needs_connection()) check_route();
}

void LaneSocket::wake_lane() {
  const Lock socket = lock();
  if (socket->wake_lane) socket->wake_lane();
}

// It discards unread bytes first, since closing a socket that has any would reset it.
void LaneSocket::close() {
  const Lock socket = lock();
  socket->is_closed = true;
  socket->is_awaited = socket->needs_peer_lane = false;
  socket->wake_lane = nullptr;
  socket->stream.discard(INT32_MAX);
  const os::TcpFlow flow = socket->stream.status();
  if (flow.backlog > 0 && !flow.is_over && socket->wake_keeper) return socket->stream.shut_down();
  socket->stream.end();
  socket_ = {};
}

uint64_t LaneSocket::detach() {
  const Lock socket = lock();
  const uint64_t received = socket->stream.detach();
  if (socket_) os::reset_connection(fd_);
  return received;
}

bool LaneSocket::resume(const os::Descriptor& connection, uint64_t peer_has_received,
                        bool is_detour) {
  const Lock socket = lock();
  if (socket->stream.state() == State::over) return false;
  if (socket->use == Use::payload && !socket->crossing.empty()) return false;
  if (::dup3(connection.get(), fd_, O_CLOEXEC) < 0) fail_with_errno("replace a socket");
  os::reset_on_close(fd_, false);
  if (unsent_limit_ > 0) os::limit_unsent_bytes(fd_, unsent_limit_);
  socket->stream.resume(peer_has_received, is_detour);
  if (socket->wake_lane) socket->wake_lane();
  return true;
}

void LaneSocket::end() {
  const Lock socket = lock();
  socket->stream.end();
  if (socket->wake_lane) socket->wake_lane();
}

// For a single buffer, send and recv cost less than sendmsg and recvmsg.
ssize_t LaneSocket::send(std::span<iovec> parts, int flags) {
  flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
  if (parts.size() == 1) return checked(::send(fd_, parts[0].iov_base, parts[0].iov_len, flags));
  const msghdr request = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return checked(::sendmsg(fd_, &request, flags));
}

ssize_t LaneSocket::receive(std::span<iovec> parts, int flags) {
  flags |= MSG_DONTWAIT;
  if (parts.size() == 1) return checked(::recv(fd_, parts[0].iov_base, parts[0].iov_len, flags));
  msghdr request = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return checked(::recvmsg(fd_, &request, flags));
}

void LaneSocket::shut_down() { ::shutdown(fd_, SHUT_WR); }

}  // namespace convoke::network
