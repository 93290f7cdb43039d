// What a channel can offer beyond transport.hpp when both of its ends are on one host.
#pragma once

#include <cstddef>
#include <optional>

#include "base/time.hpp"

namespace convoke {

// Thrown by `release` if the payload was in the sender's own buffer and the sender has since
// failed. The data that was read may be wrong.
struct BufferRevoked {
  int peer = 0;
};

// Lets the receiver use a payload where it lies, instead of having `Channel::receive` copy it.
class ZeroCopyReader {
 public:
  // The payload of the message that `Channel::peek` shows, aligned to 8 bytes. It stays valid until
  // `release`. Null until all of it has come.
  virtual const std::byte* view() = 0;
  virtual void release() = 0;

  // A writable pointer to the payload being viewed. Null unless it is in the sender's own buffer
  // and the sender allows overwriting. Call `release` promptly, since a sender that has failed
  // waits for it.
  virtual std::byte* begin_overwrite() = 0;

 protected:
  ~ZeroCopyReader() = default;
};

// A peer that shares memory with this rank.
class LocalPeer {
 public:
  // Call it after `Channel::quiesce`, when the peer may still be overwriting a payload in this
  // rank's buffer. It waits for the peer to finish. At the limit, it cuts the peer off from that
  // memory.
  virtual void await_overwrite(Time limit) noexcept = 0;

  // On an oversubscribed host each rank publishes the CPU that it runs on, so that a waiting rank
  // yields only when a peer needs its CPU.
  virtual void show_cpu(int cpu) = 0;
  virtual std::optional<int> peer_cpu() const = 0;

 protected:
  ~LocalPeer() = default;
};

}  // namespace convoke
