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
#include "rendezvous/connection.hpp"

namespace convoke {

class Region;

struct Header {
  uint64_t tag = 0;
  uint64_t size = 0;
};

// A sender that lends its payload waits until the receiver has released it. It lends to overwrite
// only if its call may spoil every page that the payload touches.
enum class Lending : uint8_t { none, to_read, to_overwrite };

struct Message {
  Header header;
  const std::byte* data = nullptr;
  uint64_t serial = 0;  // rises from 1; messages with the same one hold the same bytes
  Lending lending = Lending::none;
  bool has_few_receivers = true;  // a hint that each is worth a copy of its own
};

// Thrown on taking a lent payload whose owner has since failed, and so may have changed it.
struct LoanRecalled {
  int peer = 0;
};

// What a sleeping rank wants to be woken for.
struct Interest {
  bool reading = false;
  bool writing = false;
};

// A sender checks for a sleeping peer without a memory fence, so each may miss the other's last
// store. Processors publish a store in far less than this.
inline constexpr Duration kArmingDelay = std::chrono::milliseconds(1);

// Smaller payloads may be copied by the processor, so they must be in host memory.
inline constexpr size_t kSmallestDirectMessage = size_t{32} * 1024;

// Both directions between this rank and one peer.
class Channel {
 public:
  virtual ~Channel() = default;

  // Returns how many of the leading messages are finished with. They reach the peer even if this
  // process ends now. The others must be offered again, unchanged and first.
  virtual size_t send(std::span<const Message> queue) = 0;

  // The next message's header, once it has come. Its payload is then taken in one of two ways.
  virtual const Header* peek() = 0;

  // Lends the payload, aligned to 8 bytes, until `release`. Null until all of it has come.
  virtual const std::byte* borrow() = 0;
  virtual void release() = 0;

  // The borrowed payload, if it is the sender's own memory and may be overwritten. A sender that
  // has failed waits for the `release`, so that must follow at once.
  virtual std::byte* claim() { return nullptr; }

  // Places the payload. Until it returns true, it must be called again with the same destination.
  virtual bool receive(std::byte* destination) = 0;

  // As `receive`, for a destination that will not be read soon.
  virtual bool receive_past_caches(std::byte* destination) { return receive(destination); }

  // The peer has gone. What it sent before can still be taken.
  virtual bool closed() const = 0;

  // Brings `closed` up to date, in a channel that otherwise learns of it only by sleeping.
  virtual void look_for_close() {}

  // Hints for a crowded host, where a rank gives its CPU up to peers that need it.
  virtual void show_cpu(int /*cpu*/) {}
  virtual std::optional<int> peer_cpu() const { return std::nullopt; }

  // Prepares for this end to be dropped. False while sent messages have not left this host.
  virtual bool wind_down() { return true; }

  // The lane has failed, and will only drop this channel. Once this returns, nothing reads or
  // writes memory that was given to `send` or `receive`, but for a peer that has claimed a loan.
  virtual void quiesce() {}

  // Follows `quiesce`. Waits for the peer to end its claim, or at the limit cuts it off.
  virtual void outlast_claim(Time /*limit*/) noexcept {}

  // Why `send` and `receive` cannot be given this region of a GPU's memory, or empty if they can,
  // for payloads of kSmallestDirectMessage bytes or more. Null until the channel knows.
  virtual std::optional<std::string> device_obstacle(Region& /*region*/) {
    return "the transport has no GPUDirect";
  }

  // Whether the payload of the message that `peek` shows is already bound for the channel's own
  // memory. The processor would copy it from there, so `receive` cannot be given a GPU's.
  virtual bool has_fetched_ahead() const { return false; }

  // Gives a handle to sleep on. Anything that happens within kArmingDelay of this call may fail to
  // make the handle ready, so look again before sleeping, and once more after that delay.
  virtual pollfd arm(Interest interest) = 0;
  virtual void disarm(short ready_events) = 0;
};

// What one rank's channels of one kind share, in one lane. It must outlive them.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::unique_ptr<Channel> open(int peer, Connection connection) = 0;
};

struct RdmaOptions {
  std::vector<std::string> devices;  // CONVOKE_RDMA_DEVICES: "name" or "name:port"; empty: all
  std::vector<std::string> management_interfaces;  // as in JoinOptions
};

// The size and the largest message are the same on every rank of a lane.
struct LaneShape {
  int rank = 0;
  int size = 1;
  size_t largest_message = 0;
  RdmaOptions rdma;
};

}  // namespace convoke
