#include "os/unix_socket_facts.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

#include "os/small_file.hpp"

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

bool leads_to_own_user(int fd) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  if (::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid()) {
    return false;
  }
  // A user namespace shows every user that it does not map as this one.
  constexpr uid_t kOverflowUser = 65534;
  return peer.uid != kOverflowUser ||
         small_file("/proc/self/uid_map").find(" 4294967295") != std::string::npos;
}

}  // namespace convoke::os
