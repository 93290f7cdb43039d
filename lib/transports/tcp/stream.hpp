// A pair's multipath stream: messages go as numbered chunks over a changing set of connections, and
// come out in order. Each connection fails over by itself, beneath this (see network/failover). It
// does no I/O and reads no clock, except through its Network and Sockets.
#pragma once

#include "transports/tcp/inbox.hpp"
#include "transports/tcp/outbox.hpp"
#include "transports/tcp/paths.hpp"

namespace convoke::tcp {

struct StreamOptions {
  int peer = 0;
  size_t largest_message = 0;
  bool may_branch = false;  // false if the first connection is sure to be the only one
};

class Stream {
 public:
  Stream(Network& network, Arrival first, const StreamOptions& options);

  // As in Channel.
  size_t send(std::span<const Message> queue);
  size_t receive(std::span<const Receive> queue);
  const Header* peek();
  bool closed();

  // Maintains the set of connections, if that is due. Call it before sleeping.
  void maintain();

  size_t connections() const { return paths_.flows().size(); }

 private:
  void send_on_only_flow(std::span<const Message> queue);
  void send_on_several(std::span<const Message> queue);
  Batch cut(std::span<const Message> queue, size_t most);
  const Frame* next_chunk(Flow& flow);
  void place_chunks(Flow& flow, std::span<const Receive> queue);
  bool may_bring_next_message(const Flow& flow) const;
  void refresh(Time now);
  void look_for_losses();

  Network& network_;
  StreamOptions options_;
  Paths paths_;
  Outbox outbox_;
  Inbox inbox_;

  Header peeked_;
  size_t last_source_ = 0;  // the index of the flow that brought the last chunk
  size_t bytes_since_refresh_ = kSmallestBulk;
  Time next_refresh_;
  bool broken_ = false;
};

}  // namespace convoke::tcp
