// The state of a TCP socket's sending side, and the options that control it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.hpp"

namespace convoke::os {

// The kernel counts the busy times in jiffies, so they are coarse.
struct TcpFlow {
  uint64_t delivered = 0;          // the bytes that the peer's kernel has acknowledged
  uint64_t backlog = 0;            // those that it has not
  uint64_t unsent = 0;             // the part of the backlog that has not left this host
  Duration busy{};                 // time with a backlog
  Duration network_busy{};         // the part of it in which the receiver had room
  Duration round_trip = kForever;  // the shortest of the last few minutes
  Duration usual_round_trip{};     // smoothed, so it counts the queues on the way
  uint32_t segments = 0;           // data segments sent. This and the next two wrap round
  uint32_t retransmissions = 0;
  uint32_t needless_retransmissions = 0;  // the peer had those segments already
  bool is_window_shut = false;            // bytes wait for the receiver to make room
  bool is_responsive = true;              // the connection is open, and nothing is overdue
  bool is_retrying = false;               // a retransmission or a probe is unanswered so far
  bool is_detoured = false;      // set by failover, while the socket is off its primary route
  bool peer_has_closed = false;  // nothing more will come
  bool is_over = false;          // nor can anything more be sent
};

// What the kernel does not say keeps its default. Linux says it all from 5.4 on.
TcpFlow read_flow(int socket);

// Resets the connection, and drops what it holds in both directions. The descriptor stays open.
void reset_connection(int socket);

// Whether closing the descriptor does that too.
void reset_on_close(int socket, bool resets);

// Whether something that was sent has gone unanswered for so long that it was sent again.
bool is_retransmitting(int socket);

// Whether the peer's kernel has acknowledged all that was written.
bool is_acknowledged(int socket);

// 0 if the kernel cannot say.
size_t unread_bytes(int socket);

// A write takes nothing while this many bytes wait to leave, and the socket counts as writable
// below half of it. 0 restores the host's default.
void limit_unsent_bytes(int socket, size_t bytes);

// Grows the receive buffer now, as far as net.ipv4.tcp_rmem allows. It needs Linux 4.18.
void reserve_receive_buffer(int socket, size_t bytes);

// Turns on keepalives after this much idle time, so that `is_retrying` shows a dead path.
void probe_when_idle(int socket, Duration idle);

// For a connection within one host, which has no congestion to control.
void use_cheapest_congestion_control(int socket);

// Sends an acknowledgement that the kernel is holding back.
void acknowledge_now(int socket);

}  // namespace convoke::os
