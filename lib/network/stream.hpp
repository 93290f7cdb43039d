// A connected socket as coroutines use it, with or without TLS.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "network/event_loop.hpp"
#include "network/tls.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

// Thrown when the other end has closed, has fallen silent or breaks the protocol.
struct BrokenStream {
  enum class Cause : uint8_t { closed, silence, nonsense };

  Cause cause;
  std::string reason;
};

// A 32-bit length, then the bytes.
std::string make_frame(std::string_view bytes);

// It takes no more from the socket than it is asked for, so the socket can be handed on.
class Stream {
 public:
  Stream(EventLoop& loop, os::Descriptor socket);

  int fd() const { return socket_.get(); }
  Watch& watch() { return *watch_; }

  // These throw BrokenStream. Memory grows only as bytes arrive.
  Async<> write(std::string bytes, Time until);
  Async<std::string> read(size_t count, Time until);
  Async<std::string> read_some(size_t most, Time until);
  Async<std::string> read_frame(size_t limit, Time until);
  Async<char> peek(Time until);  // the socket's next byte, before any decryption

  // As `peek`, but it returns nothing instead of throwing.
  Async<std::optional<char>> try_peek(Time until);

  // Writes what the socket has room for, and drops that from `bytes`. False if it has closed.
  bool write_now(std::string& bytes);

  bool has_closed() const;

  // Whether a read or write has found it ended by a reset or a timeout, with no FIN before that.
  bool was_reset() const { return was_reset_; }

  os::Descriptor release();

  std::unique_ptr<Tls> tls;

 private:
  void note_failure(ssize_t result);

  bool was_reset_ = false;
  os::Descriptor socket_;
  std::optional<Watch> watch_;
};

}  // namespace convoke::network
