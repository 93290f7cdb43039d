#include "os/local_socket.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"
#include "os/unix_socket_facts.hpp"

namespace convoke::os {
namespace {

struct LocalAddress {
  explicit LocalAddress(std::string_view name)
      : size(abstract_socket_address(name.substr(0, kLongestLocalName), address)) {}

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_storage address = {};
  socklen_t size;
};

Descriptor open_socket(int type) {
  return Descriptor(::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Each type of socket has its own names, so a listener and a beacon can share one.
Descriptor open_named_socket(int type, std::string_view name) {
  const LocalAddress address(name);
  Descriptor socket = open_socket(type);
  if (socket && ::bind(socket.get(), address.get(), address.size) == 0) return socket;
  if (errno != EADDRINUSE) fail_with_errno("open a Unix socket");
  return {};
}

}  // namespace

Descriptor listen_locally(std::string_view name) {
  Descriptor socket = open_named_socket(SOCK_STREAM, name);
  if (socket && ::listen(socket.get(), SOMAXCONN) != 0) fail_with_errno("listen on a Unix socket");
  return socket;
}

Descriptor connect_locally(std::string_view name) {
  const LocalAddress address(name);
  Descriptor socket = open_socket(SOCK_STREAM);
  if (socket && ::connect(socket.get(), address.get(), address.size) == 0) return socket;
  const int code = errno;
  socket = {};
  errno = code;
  return {};
}

Descriptor open_beacon(std::string_view name) { return open_named_socket(SOCK_DGRAM, name); }

BeaconFinder::BeaconFinder() : socket_(open_socket(SOCK_DGRAM)) {}

// Connecting a datagram socket only looks the name up, and can be repeated.
BeaconFinder::Lookup BeaconFinder::look_for(std::string_view name) const {
  const LocalAddress address(name);
  if (::connect(socket_.get(), address.get(), address.size) == 0) return Lookup::present;
  return errno == ECONNREFUSED ? Lookup::absent : Lookup::unknown;
}

}  // namespace convoke::os
