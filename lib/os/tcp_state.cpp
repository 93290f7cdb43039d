#include "os/tcp_state.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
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

bool is_retransmitting(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  // Probes replace retransmissions while the window is shut, or while packets cannot leave this
  // host. One may be on its way.
  return info.tcpi_retransmits > 0 || info.tcpi_probes > 1;
}

bool is_acknowledged(int socket) {
  int bytes = 0;
  return ::ioctl(socket, SIOCOUTQ, &bytes) == 0 && bytes == 0;
}

}  // namespace convoke::os
