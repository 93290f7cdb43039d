#include "network/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/text.hpp"

namespace convoke::network {
namespace {

constexpr size_t kV4Offset = 12;
constexpr IpAddress kMappedPrefix = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
constexpr IpAddress kV6Loopback = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

}  // namespace

std::optional<IpAddress> IpAddress::parse(const std::string& literal) {
  IpAddress parsed = kMappedPrefix;
  if (::inet_pton(AF_INET, literal.c_str(), &parsed.bytes[kV4Offset]) == 1) return parsed;
  if (::inet_pton(AF_INET6, literal.c_str(), parsed.bytes.data()) == 1) return parsed;
  return std::nullopt;
}

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  IpAddress result = kMappedPrefix;
  if (address->sa_family == AF_INET) {
    const in_addr& v4 = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    std::memcpy(&result.bytes[kV4Offset], &v4, sizeof v4);
    return result;
  }
  if (address->sa_family == AF_INET6) {
    const in6_addr& v6 = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    std::memcpy(result.bytes.data(), &v6, sizeof v6);
    return result;
  }
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  return std::equal(bytes.begin(), bytes.begin() + kV4Offset, kMappedPrefix.bytes.begin());
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == 127 : *this == kV6Loopback;
}

bool IpAddress::needs_scope() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

bool IpAddress::shares_prefix(const IpAddress& other, size_t bits) const {
  for (size_t bit = 0; bit < std::min(bits, 8 * bytes.size()); ++bit) {
    if (((bytes[bit / 8] ^ other.bytes[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return is_v4() == other.is_v4();
}

std::span<const uint8_t> IpAddress::significant_bytes() const {
  return std::span(bytes).subspan(is_v4() ? kV4Offset : 0);
}

std::string IpAddress::to_string() const {
  char literal[INET6_ADDRSTRLEN] = {};
  ::inet_ntop(family(), significant_bytes().data(), literal, sizeof literal);
  return literal;
}

std::string Endpoint::to_string() const {
  return address.is_v4() ? text("{}:{}", address.to_string(), port)
                         : text("[{}]:{}", address.to_string(), port);
}

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  const auto& bytes = endpoint.address.bytes;
  if (endpoint.address.is_v4()) {
    sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&v4.sin_addr, &bytes[kV4Offset], sizeof v4.sin_addr);
    std::memcpy(&storage_, &v4, size_ = sizeof v4);
  } else {
    sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    v6.sin6_scope_id = endpoint.scope;
    std::memcpy(&v6.sin6_addr, bytes.data(), sizeof v6.sin6_addr);
    std::memcpy(&storage_, &v6, size_ = sizeof v6);
  }
}

Resolution resolve(const std::string& name, uint16_t port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int code = ::getaddrinfo(name.c_str(), nullptr, &hints, &first);
  if (code != 0) return {.error = ::gai_strerror(code)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);

  Resolution resolution;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const auto address = IpAddress::of(entry->ai_addr);
    if (!address) continue;
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(entry->ai_addr);
    resolution.endpoints.push_back(
        {*address, port, address->needs_scope() ? v6->sin6_scope_id : 0});
  }
  return resolution;
}

}  // namespace convoke::network
