// A TCP socket that carries whole values. Its calls block, and throw std::system_error.
#pragma once

#include <netinet/in.h>

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "meeting/ticket.hpp"

namespace convoke::nccl {

struct Endpoint {
  Endpoint(in_addr address, in_port_t port);
  Endpoint(const in6_addr& address, in_port_t port);

  int family() const { return any.sa_family; }
  socklen_t size() const { return family() == AF_INET ? sizeof ipv4 : sizeof ipv6; }
  std::string ip() const;

  union {
    sockaddr any;
    sockaddr_in ipv4;
    sockaddr_in6 ipv6;
  };
};

class Socket {
 public:
  explicit Socket(int fd = -1);
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Socket& operator=(Socket other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Socket();

  int fd() const { return fd_; }

  // Makes it block, for at most this long at a time. Zero means no limit.
  void set_patience(std::chrono::seconds patience) const;

  void send(const Token& token) const;
  Token receive_token() const;

  // Each string goes with its size.
  void send(std::initializer_list<std::string_view> strings) const;
  std::string receive_string() const;

 private:
  void send_bytes(std::string_view bytes) const;
  void receive_bytes(void* destination, size_t size) const;

  int fd_;
};

}  // namespace convoke::nccl
