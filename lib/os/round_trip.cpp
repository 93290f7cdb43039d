#include "os/round_trip.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace convoke::os {

Duration round_trip_of(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  // Before the first sample, the minimum is the largest number and the average is zero.
  return std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
}

}  // namespace convoke::os
