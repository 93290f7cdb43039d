#include "os/unix_socket_facts.hpp"

#include <sys/un.h>

#include <cstddef>
#include <cstring>

namespace convoke::os {

socklen_t abstract_socket_address(std::string_view name, sockaddr_storage& address) {
  sockaddr_un local = {.sun_family = AF_UNIX};
  const size_t length = name.copy(local.sun_path + 1, sizeof local.sun_path - 1);
  std::memcpy(&address, &local, sizeof local);
  return offsetof(sockaddr_un, sun_path) + 1 + length;
}

std::optional<int> peer_process(int fd) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0) return {};
  return peer.pid;
}

}  // namespace convoke::os
