#include "os/tcp_flow.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>  // the C library's tcp_info lacks the later fields
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <tuple>

namespace convoke::os {
namespace {

constexpr uint8_t kEstablished = 1;
constexpr int64_t kLongestIdleSeconds = 32767;

void set(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

std::optional<size_t> queue_length(int socket, unsigned long queue) {
  int bytes = 0;
  if (::ioctl(socket, queue, &bytes) != 0) return std::nullopt;
  return bytes;
}

// Probes replace retransmissions while the window is shut, or while packets cannot leave this host.
// One may be on its way.
bool is_overdue(const tcp_info& info) { return info.tcpi_retransmits > 0 || info.tcpi_probes > 1; }

}  // namespace

std::optional<TcpFlow> read_flow(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  const std::optional<size_t> backlog = queue_length(socket, SIOCOUTQ);
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
      size < offsetof(tcp_info, tcpi_sndbuf_limited) || !backlog) {
    return std::nullopt;
  }
  const bool overdue = is_overdue(info);
  return TcpFlow{.delivered = info.tcpi_bytes_acked,
                 .backlog = *backlog,
                 .busy = std::chrono::microseconds(info.tcpi_busy_time - info.tcpi_rwnd_limited),
                 .answers = info.tcpi_state == kEstablished && !overdue,
                 .silence = std::chrono::milliseconds(overdue ? info.tcpi_last_ack_recv : 0)};
}

bool is_established(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_state == kEstablished;
}

void reset_connection(int socket) {
  const sockaddr nowhere = {.sa_family = AF_UNSPEC};
  std::ignore = ::connect(socket, &nowhere, sizeof nowhere);
}

bool is_retransmitting(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && is_overdue(info);
}

bool is_acknowledged(int socket) { return queue_length(socket, SIOCOUTQ) == 0U; }

size_t unread_bytes(int socket) { return queue_length(socket, SIOCINQ).value_or(0); }

size_t unsent_bytes(int socket) { return queue_length(socket, SIOCOUTQNSD).value_or(0); }

void probe_when_idle(int socket, Duration idle) {
  const auto seconds =
      static_cast<int>(std::clamp<int64_t>(idle / std::chrono::seconds(1), 1, kLongestIdleSeconds));
  set(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  set(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 4, 1));
  set(socket, IPPROTO_TCP, TCP_KEEPCNT, 20);
  set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

// Every kernel has Reno, and lets any process choose it.
void use_cheapest_congestion_control(int socket) {
  constexpr std::string_view kName = "reno";
  ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, kName.data(), kName.size());
}

void acknowledge_now(int socket) { set(socket, IPPROTO_TCP, TCP_QUICKACK, 1); }

}  // namespace convoke::os
