// What a channel can offer beyond transport.hpp when both of its ends are on one host.
#pragma once

#include <cstddef>
#include <optional>

#include "base/time.hpp"

namespace convoke {

// Thrown on releasing a lent payload whose owner has since failed, and so may have changed it.
struct LoanRecalled {
  int peer = 0;
};

// Lets the receiver use a payload where it lies, instead of having `Channel::receive` copy it.
class Lender {
 public:
  // The payload of the message that `Channel::peek` shows, aligned to 8 bytes. It stays valid until
  // `release`. Null until all of it has come.
  virtual const std::byte* borrow() = 0;
  virtual void release() = 0;

  // The borrowed payload, if it is the sender's own memory and may be overwritten. A sender that
  // has failed waits for the `release`, so that must follow at once.
  virtual std::byte* claim() = 0;

 protected:
  ~Lender() = default;
};

// A peer that shares memory with this rank.
class LocalPeer {
 public:
  // Follows `Channel::quiesce`, after which the peer may still be writing to a payload that it has
  // claimed. Waits for it to finish, or at the limit cuts it off.
  virtual void outlast_claim(Time limit) noexcept = 0;

  // Where ranks outnumber CPUs, each shows the one that it runs on, so that a rank gives its CPU up
  // only to peers that need it.
  virtual void show_cpu(int cpu) = 0;
  virtual std::optional<int> peer_cpu() const = 0;

 protected:
  ~LocalPeer() = default;
};

}  // namespace convoke
