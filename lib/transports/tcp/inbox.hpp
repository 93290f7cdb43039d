// Tracks which posted receives are complete, as their chunks come in any order.
//
// It holds no payload. A chunk whose receive is not posted yet stays in its socket, and blocks only
// that connection. No chunk that is needed sooner can be behind it, since every connection's chunks
// are in ascending order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "transports/tcp/frame.hpp"

namespace convoke::tcp {

class Inbox {
 public:
  Inbox(int peer, size_t largest_message) : peer_(peer), largest_message_(largest_message) {}

  // Throws if no correct peer could have sent this chunk.
  void check(const Frame& chunk) const;

  // The receive for the chunk's message, or null if that is not posted yet.
  const Receive* receive_for(const Frame& chunk, std::span<const Receive> queue);

  void note_placed(const Frame& chunk);

  // How many of the leading messages are complete.
  size_t complete() const { return complete_; }

  // Forgets the complete messages, which the caller drops from its queue. Returns how many they
  // were.
  size_t finish();

  // The first message that has not been finished, and its header if it has begun to come.
  uint32_t next() const { return next_; }
  const Header* next_header() const;

 private:
  struct Begun {
    Header header;
    uint64_t missing = 0;  // bytes, or 1 for an empty message
  };

  [[noreturn]] void refuse(const Frame& chunk) const;

  int peer_;
  size_t largest_message_;
  uint32_t next_ = 0;
  size_t complete_ = 0;
  std::vector<std::optional<Begun>> begun_;  // from `next_` on
};

}  // namespace convoke::tcp
