#include "rendezvous/stores/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "rendezvous/stores/endpoint.hpp"

namespace convoke {

void StoreChannel::send(std::string_view bytes, Time until) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else {
      wait_or_throw(POLLOUT, until);
    }
  }
}

std::string StoreChannel::receive(size_t count, Time until) {
  constexpr size_t kLargestPiece = 64 << 10;
  std::string bytes;
  while (bytes.size() < count) {
    bytes += receive_some(std::min(count - bytes.size(), kLargestPiece), until);
  }
  return bytes;
}

std::string StoreChannel::receive_some(size_t most, Time until) {
  std::string bytes(most, '\0');
  while (true) {
    const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (count == 0) throw ChannelBroken{"it closed the connection"};
    if (count > 0) {
      bytes.resize(count);
      return bytes;
    }
    wait_or_throw(POLLIN, until);
  }
}

std::string StoreChannel::local_address() const {
  return StoreEndpoint::near_end(socket_.get()).ip();
}

// Follows a call that has set errno.
void StoreChannel::wait_or_throw(short event, Time until) const {
  const int error = errno;
  if (error != EAGAIN && error != EINTR)
    throw ChannelBroken{std::generic_category().message(error)};
  if (Clock::now() >= until) throw ChannelBroken{"it does not answer", /*timed_out=*/true};
  std::vector<pollfd> watched = {{.fd = socket_.get(), .events = event}};
  waiter_->poll(watched, until);
}

}  // namespace convoke
