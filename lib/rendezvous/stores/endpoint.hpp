// Socket addresses of stores.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke {

struct StoreEndpoint {
  // Each is empty if the socket has no such address.
  static StoreEndpoint near_end(int fd);
  static StoreEndpoint far_end(int fd);

  bool operator==(const StoreEndpoint& other) const;

  int family() const { return storage.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  // The IP address as text, or "" for a Unix socket.
  std::string ip() const;

  // Non-blocking. It is empty, with errno set, on failure.
  os::Descriptor open_socket() const;

  sockaddr_storage storage = {};
  socklen_t size = 0;
};

struct StoreEndpoints {
  std::vector<StoreEndpoint> list;
  std::string problem;  // why the list is empty
};

// Never blocks: a host that is a name gives nothing.
StoreEndpoints literal_endpoints(const StoreAddress& address);

// Blocks for as long as the name service takes.
StoreEndpoints look_up_endpoints(const std::string& host, uint16_t port);

}  // namespace convoke
