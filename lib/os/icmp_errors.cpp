#include "os/icmp_errors.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

namespace convoke::os {

void keep_icmp_errors(int socket, int family, bool keep) {
  const int value = keep ? 1 : 0;
  if (family == AF_INET6) {
    ::setsockopt(socket, IPPROTO_IPV6, IPV6_RECVERR, &value, sizeof value);
  } else {
    ::setsockopt(socket, IPPROTO_IP, IP_RECVERR, &value, sizeof value);
  }
}

bool has_icmp_error(int socket) {
  msghdr message = {};
  return ::recvmsg(socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT) >= 0;
}

}  // namespace convoke::os
