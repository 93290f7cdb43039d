#include "os/route_changes.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"

namespace convoke::os {

// IPv4 routes that vanish with their link or their address get no message of their own.
Descriptor subscribe_to_route_changes() {
  constexpr unsigned kIpv6Rules = 1U << (RTNLGRP_IPV6_RULE - 1);
  const sockaddr_nl groups = {.nl_family = AF_NETLINK,
                              .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE |
                                           RTMGRP_IPV4_RULE | RTMGRP_IPV6_ROUTE | kIpv6Rules};
  Descriptor socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!socket ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    fail_with_errno("watch the routing table");
  }
  return socket;
}

// ENOBUFS says that some messages were dropped, and others may still wait.
void discard_route_changes(int socket) {
  char byte = 0;
  while (::recv(socket, &byte, 1, 0) >= 0 || errno == ENOBUFS) continue;
}

}  // namespace convoke::os
