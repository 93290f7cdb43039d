#include "os/tcp_flow.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>  // the C library's tcp_info lacks the later fields
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <optional>
#include <string_view>
#include <tuple>

namespace convoke::os {
namespace {

// The states' names are in <netinet/tcp.h>, which cannot be included beside <linux/tcp.h>.
constexpr uint8_t kEstablished = 1;
constexpr uint8_t kFinWait1 = 4;
constexpr uint8_t kFinWait2 = 5;
constexpr uint8_t kClosed = 7;

constexpr uint32_t kNoRoundTrip = UINT32_MAX;
constexpr int64_t kLongestIdleSeconds = 32767;

void set(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

std::optional<size_t> queue_length(int socket, unsigned long queue) {
  int bytes = 0;
  if (::ioctl(socket, queue, &bytes) != 0) return std::nullopt;
  return bytes;
}

// TCP sends probes in place of retransmissions while the window is shut, or while packets cannot
// leave this host. One unanswered probe is not overdue, since it may still be on its way.
bool is_overdue(const tcp_info& info) { return info.tcpi_retransmits > 0 || info.tcpi_probes > 1; }

}  // namespace

TcpFlow read_flow(int socket) {
  using std::chrono::microseconds;
  tcp_info info = {.tcpi_state = kEstablished, .tcpi_min_rtt = kNoRoundTrip};
  socklen_t size = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  const uint8_t state = info.tcpi_state;
  // Linux answers only two probes a second, and a shut window's may be sent faster. So those do not
  // count as retries.
  const bool is_window_shut = info.tcpi_notsent_bytes > 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss;
  return {
      .delivered = info.tcpi_bytes_acked,
      .backlog = queue_length(socket, SIOCOUTQ).value_or(0),
      .unsent = info.tcpi_notsent_bytes,
      .busy = microseconds(info.tcpi_busy_time),
      .network_busy = microseconds(info.tcpi_busy_time - info.tcpi_rwnd_limited),
      .round_trip = info.tcpi_min_rtt != kNoRoundTrip ? microseconds(info.tcpi_min_rtt) : kForever,
      .usual_round_trip = microseconds(info.tcpi_rtt),
      .segments = info.tcpi_data_segs_out,
      .retransmissions = info.tcpi_total_retrans,
      .needless_retransmissions = info.tcpi_dsack_dups,
      .is_window_shut = is_window_shut,
      .is_responsive = state == kEstablished && !is_overdue(info),
      .is_retrying = info.tcpi_retransmits > 0 || (info.tcpi_probes > 0 && !is_window_shut),
      .peer_has_closed = state != kEstablished && state != kFinWait1 && state != kFinWait2,
      .is_over = state == kClosed};
}

void reset_connection(int socket) {
  const sockaddr nowhere = {.sa_family = AF_UNSPEC};
  std::ignore = ::connect(socket, &nowhere, sizeof nowhere);
}

void reset_on_close(int socket, bool resets) {
  const linger setting = {.l_onoff = resets ? 1 : 0, .l_linger = 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
}

bool is_retransmitting(int socket) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && is_overdue(info);
}

bool is_acknowledged(int socket) { return queue_length(socket, SIOCOUTQ) == 0U; }

size_t unread_bytes(int socket) { return queue_length(socket, SIOCINQ).value_or(0); }

void limit_unsent_bytes(int socket, size_t bytes) {
  set(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, static_cast<int>(std::min<size_t>(bytes, INT_MAX)));
}

// The kernel makes room for a low-water mark, and keeps the room when the mark is lowered again.
// SO_RCVBUF would stop the buffer's own growth, and is limited to 208 KiB by default.
void reserve_receive_buffer(int socket, size_t bytes) {
  set(socket, SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(bytes));
  set(socket, SOL_SOCKET, SO_RCVLOWAT, 1);
}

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
