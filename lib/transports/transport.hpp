// A transport carries tagged messages between two ranks, reliably and in order. Its channels belong
// to a lane: one of a communicator's two queues of calls, for collectives or for tagged messages.
// Nothing here blocks, and one thread calls at a time.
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
enum class ZeroCopy : uint8_t { none, to_read, to_overwrite };

struct Message {
  Header header;
  const std::byte* data = nullptr;
  uint64_t serial = 0;  // counts from 1; equal serials mean equal payloads
  ZeroCopy zero_copy = ZeroCopy::none;
  bool has_few_receivers = true;  // a hint: few enough that a copy for each is cheap
};

// A posted receive. It may be posted long before its message comes.
struct Receive {
  Header header;  // the header that the message must have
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
  bool for_call = true;  // a call is waiting; otherwise the lane is only listening
};

// A sender checks whether its peer is asleep without a memory fence. So it can miss a peer that is
// just falling asleep, while that peer misses the message. Both stores are visible long before this
// much time has passed.
inline constexpr Duration kArmingDelay = std::chrono::milliseconds(1);

// Smaller payloads may be copied by the processor, so they must be in host memory.
inline constexpr size_t kSmallestDirectMessage = size_t{32} * 1024;

// How hard `Channel::closed` looks. A cheap check makes no system call, so on some channels it
// finds a closed peer only after a sleep has.
enum class Check : uint8_t { cheap, thorough };

// Both directions between this rank and one peer.
class Channel {
 public:
  virtual ~Channel() = default;

  // Advances the send queue, and returns how many messages at its front are complete. Those reach
  // the peer even if this process ends now. The next call's queue must begin with the rest,
  // unchanged.
  virtual size_t send(std::span<const Message> queue) = 0;

  // Advances the receive queue, and returns how many receives at its front are complete. The next
  // call's queue must begin with the rest, unchanged. No byte of a message is written before its
  // header has passed `check_header`.
  virtual size_t receive(std::span<const Receive> queue) = 0;

  // The header of the next message to be received, or null if it has not come yet. It throws an
  // Error rather than show a size above the lane's `largest_message`, unless the pair has already
  // checked that their limits are equal.
  virtual const Header* peek() = 0;

  // Whether the peer has gone. What it sent before can still be received. Sending to such a peer
  // raises no signal and throws nothing, but its messages soon stop completing.
  virtual bool closed(Check check) = 0;

  // Lets `send` and `receive` use this region of a GPU's memory, for payloads of
  // kSmallestDirectMessage bytes or more. Returns an empty string on success, the reason on
  // failure, or nullopt while the outcome is not known yet.
  virtual std::optional<std::string> register_device_memory(Region& /*region*/) {
    return "the transport has no GPUDirect";
  }

  // Returns a descriptor to sleep on, until `disarm`. An event within kArmingDelay of this call may
  // fail to make it ready, so poll the channel again before sleeping, and once more after that
  // delay.
  virtual pollfd arm(Interest interest) = 0;
  virtual void disarm(short ready_events) = 0;

  // Does the channel's own upkeep when the control thread has woken the lane on its behalf, which
  // can happen between calls. While it returns true, the lane sleeps on the channel and calls it
  // again.
  virtual bool maintain() { return false; }

  // Prepares this end to be destroyed. Returns false while sent messages have not left this host.
  virtual bool wind_down() { return true; }

  // Called when the lane has failed, and will do nothing more with this channel but destroy it.
  // Once it returns, the channel neither reads nor writes memory that was given to `send` or
  // `receive`.
  virtual void quiesce() {}
};

// Opens one lane's channels of one kind, and holds what they share. It must outlive them. Only shm
// and tcp implement this. A new transport implements rdma.hpp instead.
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
