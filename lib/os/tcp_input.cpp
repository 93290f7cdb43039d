#include "os/tcp_input.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>

#include "os/tcp_flow.hpp"

namespace convoke::os {

TcpInput read_input(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return {};
  return {unread_bytes(socket), std::chrono::milliseconds(info.tcpi_last_data_recv)};
}

}  // namespace convoke::os
