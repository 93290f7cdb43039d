// A transport carries tagged messages between two ranks, reliably and in order. Nothing here
// blocks, and one thread calls at a time.
#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "convoke.h"
#include "network/connection.hpp"
#include "network/rdma_options.hpp"

namespace convoke {

class Region;

struct Header {
  bool operator==(const Header&) const = default;

  uint64_t tag = 0;
  uint64_t size = 0;
};

// Zero copy, in shared memory: the receiver reads the sender's buffer directly, so the send ends
// only when the receiver releases it. The receiver may also write there if the buffer is an output,
// since a failed call replaces those pages.
enum class Lending : uint8_t { none, to_read, to_overwrite };

struct Message {
  Header header;
  const std::byte* data = nullptr;
  uint64_t serial = 0;  // rises from 1; messages with the same one hold the same bytes
  Lending lending = Lending::none;
  bool has_few_receivers = true;  // a hint that each is worth a copy of its own
};

// A receive that is posted, perhaps long before its message comes.
struct Receive {
  Header header;  // the one that the message must have
  std::byte* data = nullptr;
};

// Thrown when a message is not the one that its receive expects.
struct UnexpectedHeader {
  Header came;
  Header expected;
};

inline void check_header(const Header& came, const Header& expected) {
  if (came != expected) [[unlikely]] {
    throw UnexpectedHeader{came, expected};
  }
}

// What a sleeping rank wants to be woken for.
struct Interest {
  bool reading = false;
  bool writing = false;
  bool for_call = true;  // rather than in case a message comes
};

// A sender checks for a sleeping peer without a memory fence, so each may miss the other's last
// store. Processors publish a store in far less than this.
inline constexpr Duration kArmingDelay = std::chrono::milliseconds(1);

// Smaller payloads may be copied by the processor, so they must be in host memory.
inline constexpr size_t kSmallestDirectMessage = size_t{32} * 1024;

// A cheap check makes no system call, so some channels learn that the peer has gone only by
// sleeping.
enum class Check : uint8_t { cheap, thorough };

// Both directions between this rank and one peer.
class Channel {
 public:
  virtual ~Channel() = default;

  // Returns how many of the leading messages are finished with. They reach the peer even if this
  // process ends now. The others must be offered again, unchanged and first.
  virtual size_t send(std::span<const Message> queue) = 0;

  // Returns how many of the leading receives are complete. The others must be offered again,
  // unchanged and first. No byte of a message is placed before it has passed `check_header`.
  virtual size_t receive(std::span<const Receive> queue) = 0;

  // The header of the first message that has not been received yet, once it has come.
  virtual const Header* peek() = 0;

  // The peer has gone. What it sent before can still be received.
  virtual bool closed(Check check) = 0;

  // Lets `send` and `receive` be given this region of a GPU's memory, for payloads of
  // kSmallestDirectMessage bytes or more. Returns why they cannot be, or an empty string if they
  // can. Null until the channel knows.
  virtual std::optional<std::string> register_device_memory(Region& /*region*/) {
    return "the transport has no GPUDirect";
  }

  // Gives a handle to sleep on. Anything that happens within kArmingDelay of this call may fail to
  // make the handle ready, so look again before sleeping, and once more after that delay.
  virtual pollfd arm(Interest interest) = 0;
  virtual void disarm(short ready_events) = 0;

  // The lane's socket has woken it, perhaps between calls. The lane calls this, and sleeps on the
  // channel, for as long as it returns true.
  virtual bool attend() { return false; }

  // Prepares for this end to be dropped. False while sent messages have not left this host.
  virtual bool wind_down() { return true; }

  // The lane has failed, and will only drop this channel. Once this returns, the channel neither
  // reads nor writes memory that was given to `send` or `receive`.
  virtual void quiesce() {}
};

// What one rank's channels of one kind share, in one lane. It must outlive them.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::unique_ptr<Channel> open(int peer, Connection connection) = 0;
};

// The size and the largest message are the same on every rank of a lane.
struct LaneShape {
  int rank = 0;
  int size = 1;
  size_t largest_message = 0;
  RdmaOptions rdma;
};

}  // namespace convoke
