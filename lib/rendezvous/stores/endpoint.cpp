#include "rendezvous/stores/endpoint.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>
#include <memory>

#include "os/unix_socket_facts.hpp"

namespace convoke {
namespace {

StoreEndpoint end_of(int fd, decltype(::getsockname) query) {
  StoreEndpoint end{.size = sizeof(sockaddr_storage)};
  return query(fd, reinterpret_cast<sockaddr*>(&end.storage), &end.size) == 0 ? end
                                                                              : StoreEndpoint{};
}

StoreEndpoints resolve(const std::string& host, uint16_t port, int flags) {
  const addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) return {.problem = ::gai_strerror(error)};

  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  StoreEndpoints endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    StoreEndpoint& endpoint = endpoints.list.emplace_back();
    endpoint.size = entry->ai_addrlen;
    std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return endpoints;
}

}  // namespace

StoreEndpoint StoreEndpoint::near_end(int fd) { return end_of(fd, ::getsockname); }
StoreEndpoint StoreEndpoint::far_end(int fd) { return end_of(fd, ::getpeername); }

bool StoreEndpoint::operator==(const StoreEndpoint& other) const {
  return size == other.size && std::memcmp(&storage, &other.storage, size) == 0;
}

std::string StoreEndpoint::ip() const {
  char host[NI_MAXHOST];
  if (family() != AF_INET && family() != AF_INET6) return "";
  if (::getnameinfo(get(), size, host, sizeof host, nullptr, 0, NI_NUMERICHOST) != 0) return "";
  constexpr std::string_view kMapped = "::ffff:";  // how a dual-stack socket shows IPv4
  const std::string_view address = host;
  const bool mapped = address.starts_with(kMapped) && address.find('.') != std::string_view::npos;
  return std::string(address.substr(mapped ? kMapped.size() : 0));
}

os::Descriptor StoreEndpoint::open_socket() const {
  const int fd = ::socket(family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd >= 0 && family() != AF_UNIX) {
    // Clients allow reuse too, since the kernel may give one the very port that the store needs.
    // Accepted sockets inherit both options.
    const int on = 1;
    ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  return os::Descriptor(fd);
}

StoreEndpoints literal_endpoints(const StoreAddress& address) {
  if (address.kind != StoreAddress::Kind::local) {
    return resolve(address.host, address.port, AI_NUMERICHOST);
  }
  StoreEndpoint endpoint;
  endpoint.size = os::abstract_socket_address("convoke-store/" + address.path, endpoint.storage);
  return {.list = {endpoint}};
}

StoreEndpoints look_up_endpoints(const std::string& host, uint16_t port) {
  return resolve(host, port, 0);
}

}  // namespace convoke
