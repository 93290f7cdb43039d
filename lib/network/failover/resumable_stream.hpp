// A byte stream that outlives the TCP connection which carries it. It lies beneath TLS, so the TLS
// session goes on too. It does no I/O and reads no clock, except through its Carrier.
//
// Each end keeps what it has sent until the peer's kernel has acknowledged it, so no call waits for
// an acknowledgement and none is added to the wire. To move to a new connection:
// - Both ends `suspend`, after which neither drops any more of what it has kept.
// - Each then calls `detach`, which reads all that the old connection has brought, and tells the
//   other how many bytes it has received.
// - Each calls `resume` with the other's count, and sends the rest again.
//
// A FIN means that the peer has closed the stream. A reset says nothing about the peer.
#pragma once

#include <string>

#include "network/failover/replay_buffer.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {

// The present connection. The kernel provides it, and a simulation does in the tests.
class Carrier {
 public:
  // As sendmsg and recvmsg on a non-blocking socket.
  virtual ssize_t send(std::span<iovec> parts, int flags) = 0;
  virtual ssize_t receive(std::span<iovec> parts, int flags) = 0;

  virtual size_t unread() = 0;
  virtual os::TcpFlow status() = 0;
  virtual void shut_down() = 0;

 protected:
  ~Carrier() = default;
};

class ResumableStream {
 public:
  enum class State : uint8_t {
    open,
    suspended,  // it needs a new connection, and the old one may have more to read
    detached,   // it needs a new connection
    over,
  };

  // Unless `may_resume`, it keeps no copies, and ends at its connection's first error.
  ResumableStream(Carrier& carrier, bool may_resume) : carrier_(carrier), may_resume_(may_resume) {}

  // ---- For the lane. No bytes move unless the stream is open. ----

  // Returns how many bytes the kernel has taken.
  size_t send(std::span<iovec> parts);

  // Adds bytes that `flush` will send, and returns the position of their end. For bytes that must
  // be copied anyway, such as TLS records, this saves the second copy that `send` would make.
  uint64_t queue(std::string_view bytes);

  // Returns the position up to which a kernel has taken the stream. `has_more` is MSG_MORE.
  uint64_t flush(bool has_more = false);

  size_t receive(std::span<iovec> parts);
  size_t discard(size_t most);

  // This end will send no more.
  void shut_down();

  // Whether a call has found that nothing more will come, and whether all that came has been read.
  bool has_hung_up() const { return peer_has_closed_ || state_ == State::over; }
  bool is_drained() const { return has_hung_up() && !has_read_ahead(); }

  // Whether the last `receive` or `discard` found it between connections. This host may then have
  // acknowledged bytes, on the old connection or the new, which that call could not read.
  bool was_read_interrupted() const { return was_read_interrupted_; }

  // Its bytes are counted across connections. It also brings `has_hung_up` up to date.
  os::TcpFlow status();

  // ---- For the SocketKeeper, which finds it new connections. ----

  bool may_resume() const { return may_resume_; }
  State state() const { return state_; }
  bool needs_connection() const { return state_ == State::suspended || state_ == State::detached; }
  bool is_replaying() const { return state_ == State::open && transmitted_ < sent_; }
  bool keeps_bytes() const { return may_resume_ && kept_.size() > 0; }
  uint64_t sent() const { return sent_; }
  uint64_t undelivered() const { return sent_ - acknowledged_; }  // as of the last `status`

  void suspend();
  uint64_t detach();

  // False if the peer lacks bytes that are no longer kept.
  bool can_resume(uint64_t peer_has_received) const {
    return peer_has_received >= kept_.begin() && peer_has_received <= sent_;
  }
  void resume(uint64_t peer_has_received, bool is_detour);
  void end();

  // Reads all that has come into this stream's own buffer, to make room in the kernel's. Returns
  // how many bytes it read.
  size_t read_ahead();

  // Gives back the memory of all that has been acknowledged.
  void shrink_to_fit();

 private:
  bool has_read_ahead() const { return ahead_taken_ < ahead_.size(); }
  std::string_view take_read_ahead(size_t most);
  size_t take_from_carrier();
  size_t note_sent(ssize_t result);
  size_t note_received(ssize_t result);
  void on_error(int code);
  void on_peer_closed();
  void read_status();
  void drop_acknowledged();

  Carrier& carrier_;
  const bool may_resume_;
  State state_ = State::open;
  os::TcpFlow status_;  // the carrier's, when last read
  bool is_detour_ = false;

  // acknowledged_ <= transmitted_ <= sent_ <= kept_.end()
  ReplayBuffer kept_;
  uint64_t acknowledged_ = 0;
  uint64_t transmitted_ = 0;  // on the present connection; less than `sent_` while replaying
  uint64_t sent_ = 0;         // on any connection
  uint64_t next_drop_ = 0;
  bool is_shut_down_ = false;
  bool has_sent_fin_ = false;  // on the present connection

  uint64_t received_ = 0;
  std::string ahead_;
  size_t ahead_taken_ = 0;
  bool peer_has_closed_ = false;
  bool was_read_interrupted_ = false;
};

}  // namespace convoke::network
