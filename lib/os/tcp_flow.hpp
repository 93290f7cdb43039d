// How the bytes that were written to a TCP socket are getting on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace convoke::os {

struct TcpFlow {
  uint64_t delivered = 0;  // the bytes that the peer's kernel has acknowledged
  uint64_t backlog = 0;    // those that it has not
  Duration busy{};         // time with a backlog that the receiver had room for, in kernel ticks
  bool answers = true;     // the connection is open, and nothing is overdue
  Duration silence{};      // if something is overdue, the time since the last acknowledgement
};

// Nothing before Linux 4.10.
std::optional<TcpFlow> read_flow(int socket);

// Whether neither end has closed the connection.
bool is_established(int socket);

// Ends the connection and drops what it has still to send. The descriptor stays open.
void reset_connection(int socket);

// Whether something that was sent has gone unanswered for so long that it was sent again.
bool is_retransmitting(int socket);

// Whether the peer's kernel has acknowledged all that was written.
bool is_acknowledged(int socket);

// Bytes that wait in the kernel. 0 if it cannot say.
size_t unread_bytes(int socket);
size_t unsent_bytes(int socket);

// Has an idle socket probe its peer after this long, so that `answers` and `silence` stay true.
void probe_when_idle(int socket, Duration idle);

// For a connection within one host, which has no congestion to control.
void use_cheapest_congestion_control(int socket);

// Sends an acknowledgement that the kernel is holding back.
void acknowledge_now(int socket);

}  // namespace convoke::os
