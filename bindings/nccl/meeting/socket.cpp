#include "meeting/socket.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace convoke::nccl {
namespace {

constexpr uint32_t kLongestString = 512 << 20;

[[noreturn]] void fail(int error) { throw std::system_error(error, std::generic_category()); }

}  // namespace

Endpoint::Endpoint(in_addr address, in_port_t port)
    : ipv4{.sin_family = AF_INET, .sin_port = port, .sin_addr = address} {}

Endpoint::Endpoint(const in6_addr& address, in_port_t port)
    : ipv6{.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = address} {}

std::string Endpoint::ip() const {
  char text[INET6_ADDRSTRLEN];
  return family() == AF_INET ? ::inet_ntop(AF_INET, &ipv4.sin_addr, text, sizeof text)
                             : ::inet_ntop(AF_INET6, &ipv6.sin6_addr, text, sizeof text);
}

// It must not take the place of a standard stream that the program has closed.
Socket::Socket(int fd) : fd_(fd) {
  if (fd < 0 || fd > STDERR_FILENO) return;
  fd_ = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(fd);
}

Socket::~Socket() {
  if (fd_ >= 0) ::close(fd_);
}

void Socket::set_patience(std::chrono::seconds patience) const {
  const timeval limit = {.tv_sec = patience.count()};
  ::fcntl(fd_, F_SETFL, 0);
  ::setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  ::setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

void Socket::send(const Token& token) const {
  send_bytes({reinterpret_cast<const char*>(token.data()), token.size()});
}

Token Socket::receive_token() const {
  Token token;
  receive_bytes(token.data(), token.size());
  return token;
}

void Socket::send(std::initializer_list<std::string_view> strings) const {
  std::string bytes;
  for (const std::string_view string : strings) {
    const uint32_t size = htonl(string.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(string);
  }
  send_bytes(bytes);
}

std::string Socket::receive_string() const {
  uint32_t size = 0;
  receive_bytes(&size, sizeof size);
  if (ntohl(size) > kLongestString) fail(EMSGSIZE);
  std::string string(ntohl(size), '\0');
  receive_bytes(string.data(), string.size());
  return string;
}

void Socket::send_bytes(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) fail(errno);
    if (sent > 0) bytes.remove_prefix(sent);
  }
}

void Socket::receive_bytes(void* destination, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t received = ::recv(fd_, static_cast<char*>(destination) + done, size - done, 0);
    if (received == 0) fail(ECONNRESET);
    if (received < 0 && errno != EINTR) fail(errno);
    if (received > 0) done += received;
  }
}

}  // namespace convoke::nccl
