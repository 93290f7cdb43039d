// Transports that a pair must try before it can rely on them. negotiation.cpp drives both ends
// through the same steps, over the pair's socket, and falls back to the next transport.
// Every transport but shm and tcp is one of these, whether or not it uses RDMA.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/device_report.hpp"
#include "transports/transport.hpp"

namespace convoke {

// A channel that can hand its pair over to another when its device or link fails. This is
// optional: `finish` may return a plain Channel.
class RecoverableChannel : public Channel {
 public:
  // Whether it has stopped for that reason.
  virtual bool has_failed() const = 0;

  // Stops it, and drops all that it was to send. Returns how many messages have come whole and can
  // still be received. They include every one that the peer's `send` has finished with.
  virtual size_t retire() = 0;
};

// One end's attempt to reach one peer. Nothing blocks. An Error from any step ends the attempt at
// both ends; its message is a clause with the cause and the cure.
class PairAttempt {
 public:
  virtual ~PairAttempt() = default;

  // Whether its payload would go through the kernel, by the same route as the pair's socket.
  virtual bool takes_socket_route() const { return false; }

  // What the peer's `connect` needs.
  virtual std::string address() const = 0;

  // The peer's bytes must be checked before use. It is called again for as long as it gives false.
  virtual bool connect(std::string_view peer_address) = 0;

  // Called over and over, from when both ends have connected until both have said true. True once
  // a test message has gone each way.
  virtual bool prove() = 0;

  // The channel must not read the socket, which only tells it when the peer has gone:
  // `socket->lock()->stream.status().peer_has_closed`. The attempt is destroyed afterwards.
  virtual std::unique_ptr<Channel> finish(std::shared_ptr<network::LaneSocket> socket) = 0;
};

// What one rank's channels of one kind share, in one lane. It must outlive them and its attempts.
class RdmaTransport {
 public:
  virtual ~RdmaTransport() = default;

  // The socket's own address is known to reach the peer. If the connection is encrypted, the
  // payload must not go through the kernel's sockets in plain text.
  virtual std::unique_ptr<PairAttempt> attempt(int peer, const Connection& connection) = 0;
};

struct RdmaKind {
  // Why this rank should not offer it, or empty. `named`: CONVOKE_TRANSPORTS names it. Every rank
  // asks at creation, so where there is no hardware it loads no library. Throws for a bad setting.
  std::string (*obstacle)(const RdmaOptions& options, bool named);

  // Called when a lane first tries it. An Error fails that attempt.
  std::unique_ptr<RdmaTransport> (*make)(const LaneShape& shape);

  // The devices that `convoke info` lists, if any. It is called even where there is an obstacle.
  std::vector<DeviceReport> (*report)(const RdmaOptions& options);
};

// Each is defined in its folder, and has a row in kRdmaKinds (transports.hpp).
extern const RdmaKind kVerbs;
extern const RdmaKind kFabric;

}  // namespace convoke
