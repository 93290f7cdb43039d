#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace convoke::network {

// An IPv6 address, or an IPv4 address in its mapped form, ::ffff:a.b.c.d.
struct IpAddress {
  auto operator<=>(const IpAddress&) const = default;

  static std::optional<IpAddress> parse(const std::string& literal);
  static std::optional<IpAddress> of(const sockaddr* address);

  bool is_v4() const;
  bool is_loopback() const;
  bool needs_scope() const;  // fe80::/10, which means nothing without the dialler's interface
  bool shares_prefix(const IpAddress& other, size_t bits) const;  // of all 128
  std::span<const uint8_t> significant_bytes() const;             // 4 or 16
  int family() const { return is_v4() ? AF_INET : AF_INET6; }
  std::string to_string() const;
  void fields(auto& io) { io(bytes); }

  std::array<uint8_t, 16> bytes = {};
};

struct Endpoint {
  auto operator<=>(const Endpoint&) const = default;

  std::string to_string() const;

  IpAddress address;
  uint16_t port = 0;
  uint32_t scope = 0;  // the interface of a link-local address
};

// An endpoint, as system calls take it.
class SocketAddress {
 public:
  explicit SocketAddress(const Endpoint& endpoint);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_storage storage_ = {};
  socklen_t size_;
};

struct Resolution {
  std::vector<Endpoint> endpoints;
  std::string error;  // why there are none
};

// Blocks for as long as the name service takes.
Resolution resolve(const std::string& name, uint16_t port);

}  // namespace convoke::network
