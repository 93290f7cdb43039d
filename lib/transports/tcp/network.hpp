// All that a multipath stream needs from outside. tcp.cpp and the socket classes provide it from
// the kernel, and the tests from a simulation. Nothing here blocks.
#pragma once

#include <sys/uio.h>

#include <memory>
#include <span>
#include <vector>

#include "os/tcp_flow.hpp"

namespace convoke::tcp {

// One connection.
class Socket {
 public:
  virtual ~Socket() = default;

  // These return how many bytes they moved. The next `write` must begin with what this one left,
  // unchanged. `read` may buffer more than was asked for, and poll() does not see those bytes.
  // `discard` never reads ahead.
  virtual size_t write(std::span<iovec> parts) = 0;
  virtual size_t read(std::span<std::byte> wanted) = 0;
  virtual size_t discard(size_t most) = 0;

  // Whether a write would take something. If not, the socket becomes ready for poll() when it
  // would.
  virtual bool has_room() = 0;

  // Whether a call has found that the peer has closed or reset the connection.
  virtual bool has_hung_up() const = 0;

  // Whether the peer has hung up, and all that it sent has been read.
  virtual bool is_drained() const = 0;

  // Whether the last read came while the connection was being replaced, and so may have missed
  // bytes that this host has acknowledged.
  virtual bool was_read_interrupted() const { return false; }

  // Whether it is drained, and is known to have ended in the middle of one of the peer's writes.
  virtual bool is_cut_short() const { return false; }

  // Also brings `has_hung_up`, `is_drained` and `is_cut_short` up to date.
  virtual os::TcpFlow status() = 0;

  // Has `write` take nothing while this many bytes wait to leave. 0 lifts the limit.
  virtual void limit_unsent(size_t bytes) = 0;

  // Sends the acknowledgement for what has been read, unless more has come already.
  virtual void acknowledge() = 0;

  // This end will write no more.
  virtual void shut_down() = 0;
};

// A new connection: a rail's first, or a further flow on it.
struct Arrival {
  size_t rail = 0;
  bool is_further_flow = false;
  bool dialled_here = false;
  std::unique_ptr<Socket> socket;  // null if the flow could not be opened
};

// Opens connections to one peer. A rail is a pair of interfaces, one on each host.
class Network {
 public:
  virtual ~Network() = default;

  virtual Time now() = 0;

  // Both ends must ask for the rails, since either may be the one that can dial.
  virtual void dial_rails() = 0;

  // Only the end that dialled the rail may call this. Each call leads to one Arrival at that end.
  virtual void dial_flow(size_t rail) = 0;

  virtual bool has_arrivals() const = 0;
  virtual std::vector<Arrival> take_arrivals() = 0;

  // All that this host has sent through the rail's interface, to anyone. 0 if that is unknown.
  virtual uint64_t interface_bytes(size_t rail) = 0;

  // Only for `convoke status` and `probe` to show.
  virtual void show_rate(size_t /*rail*/, double /*bytes_per_second*/, bool /*is_set_aside*/) {}
};

}  // namespace convoke::tcp
