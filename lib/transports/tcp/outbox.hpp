// Numbers the messages of a send queue, and cuts them into batches for the connections. It copies
// no payload, so every method is given the queue.
#pragma once

#include <optional>
#include <span>

#include "transports/tcp/frame.hpp"
#include "transports/tcp/network.hpp"

namespace convoke::tcp {

// Consecutive chunks that go on one connection, in one system call if there is room.
struct Batch {
  std::optional<Frame> request;  // it goes first
  uint32_t message = 0;          // the first chunk's message
  uint32_t offset = 0;           // the first chunk's offset in that message
  uint32_t length = 0;
  uint32_t chunks = 0;  // those after the first are whole messages
  size_t size = 0;      // of all the chunks, with their frames
  size_t written = 0;   // of the request, or else of the first chunk and its frame
};

class Outbox {
 public:
  // The bytes that are in no batch yet, with their frames. In a long queue it counts only the
  // front.
  size_t waiting_bytes(std::span<const Message> queue) const;
  bool has_waiting(std::span<const Message> queue) const { return next_ - first_ < queue.size(); }

  // The next batch, with at most this much payload. Some must be waiting.
  Batch cut(std::span<const Message> queue, size_t most);

  // Writes what the socket takes, and drops the chunks that are finished from the batch.
  void write(std::span<const Message> queue, Batch& batch, Socket& socket) const;

  // The first message that is not wholly in batches.
  uint32_t next() const { return next_; }

  // Forgets the messages before this one, which the caller drops from its queue. Returns how many.
  size_t finish_before(uint32_t message) { return message - std::exchange(first_, message); }

 private:
  uint32_t first_ = 0;  // the number of the queue's first message
  uint32_t next_ = 0;
  uint32_t next_offset_ = 0;
};

}  // namespace convoke::tcp
