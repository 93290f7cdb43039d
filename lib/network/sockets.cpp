#include "network/sockets.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cctype>
#include <cerrno>
#include <system_error>

#include "base/limits.hpp"

namespace convoke::network {
namespace {

Endpoint end_from(decltype(::getsockname) ask, int socket) {
  sockaddr_in6 storage = {};  // an IPv4 address has its port in the same place
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  ask(socket, address, &size);
  return {IpAddress::of(address).value_or(IpAddress()), ntohs(storage.sin6_port)};
}

}  // namespace

os::Descriptor open_tcp_socket(int family) {
  os::Descriptor socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  // Diallers need it too: the kernel may give one a port on which another rank is about to listen.
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

int pending_error(int socket) {
  int code = 0;
  socklen_t size = sizeof code;
  return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? code : errno;
}

Endpoint own_end(int socket) { return end_from(::getsockname, socket); }
Endpoint peer_end(int socket) { return end_from(::getpeername, socket); }

bool is_out_of_descriptors(int code) { return code == EMFILE || code == ENFILE; }

bool would_block() { return errno == EAGAIN || errno == EINTR; }

std::string explain(int code) {
  std::string clause = std::generic_category().message(code);
  clause[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(clause[0])));
  return clause + limit_behind(code);
}

}  // namespace convoke::network
