#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/counter.hpp"
#include "executor/receiver.hpp"

namespace convoke {

// Counters of the traffic between this rank and one peer. Any thread may read them.
struct Traffic {
  std::atomic<convoke_transport> transport = CONVOKE_TRANSPORT_NONE;
  std::atomic<bool> has_tls = false;  // on its TCP connections; RDMA's payload bypasses them
  Counter bytes_sent;
  Counter bytes_received;
  Counter wait_nanoseconds;
};

// One lane's channels, each with a queue of the messages that it has not taken yet. A channel is
// asked for on first use, and messages can be queued before it exists.
class Links {
 public:
  // `request` asks for a peer's channel, which arrives later through `attach`.
  Links(int size, std::function<void(int peer)> request, bool offers_rdma = false)
      : buffers_(offers_rdma), links_(size), request_(std::move(request)) {}

  void attach(int peer, std::unique_ptr<Channel> channel);
  void detach_all();

  // Replaces an attached channel with what `wrapper` makes of it.
  void wrap(int peer, auto wrapper) {
    Link& link = links_[peer];
    link.channel = wrapper(std::move(link.channel));
    link.receiver.attach(link.channel.get(), buffers_);
  }

  void need(int peer) {
    if (!std::exchange(links_[peer].requested, true)) request_(peer);
  }

  // Null until it is attached.
  Channel* channel(int peer) const { return links_[peer].channel.get(); }
  std::span<const int> attached() const { return attached_; }

  // Null unless the channel is shared memory.
  LocalPeer* local_peer(int peer) const { return links_[peer].local_peer; }

  Receiver& receiver(int peer) { return links_[peer].receiver; }
  ReceiveBuffers& receive_buffers() { return buffers_; }

  Traffic& traffic(int peer) { return links_[peer].traffic; }
  const Traffic& traffic(int peer) const { return links_[peer].traffic; }

  // Whether any channel is other than shared memory.
  bool has_remote_peers() const { return has_remote_peers_; }

  // Posts a receive on an attached channel, ahead of its need.
  void post(int peer, Header header, std::byte* destination);

  // The peers whose receives that were posted ahead may be incomplete.
  std::span<const int> posted() const { return posted_; }

  // Visits each peer in `posted`, and then drops those whose receives are complete.
  void for_each_posted(auto visit) {
    for (const int peer : posted_) visit(peer);
    std::erase_if(posted_, [this](int peer) {
      Link& link = links_[peer];
      link.is_in_posted = link.receiver.awaits_posted();
      return !link.is_in_posted;
    });
  }

  // Queues the message for each peer. Its data must stay valid until it has been sent. Serials must
  // never decrease from one message to the next.
  void send(std::span<const int> peers, const Message& message) {
    last_serial_ = message.serial;
    for (const int peer : peers) enqueue(peer, message);
  }

  // Returns the message's serial.
  uint64_t send(std::span<const int> peers, Header header, const std::byte* data) {
    send(peers, {header, data, last_serial_ + 1});
    return last_serial_;
  }

  // As `send` and then `flush`, but a message that can leave at once is never queued.
  void send_now(std::span<const int> peers, const Message& message) {
    if (!backlog_.empty()) {
      send(peers, message);
      flush_backlog();
      return;
    }
    last_serial_ = message.serial;
    for (const int peer : peers) {
      Channel* open = channel(peer);
      if (open == nullptr || open->send({&message, 1}) == 0) enqueue(peer, message);
    }
  }

  // Offers each queue to its channel. True if any message was sent.
  bool flush() { return !backlog_.empty() && flush_backlog(); }

  // Drops the queues, and has the channels let go of all the memory that they were given.
  void quiesce();

  uint64_t last_serial() const { return last_serial_; }

  // The peers that have messages in their queues.
  std::span<const int> backlog() const { return backlog_; }

  bool has_sent(int peer, uint64_t serial) const {
    const std::span<const Message> unsent = links_[peer].unsent.items();
    return unsent.empty() || unsent.front().serial > serial;
  }

  bool has_sent_all_up_to(uint64_t serial) const {
    for (const int peer : backlog_) {
      if (!has_sent(peer, serial)) return false;
    }
    return true;
  }

 private:
  struct Link {
    Receiver receiver;
    std::unique_ptr<Channel> channel;
    LocalPeer* local_peer = nullptr;
    Fifo<Message> unsent;
    bool requested = false;
    bool is_in_posted = false;
    Traffic traffic;
  };

  void enqueue(int peer, const Message& message);
  bool flush_backlog();

  ReceiveBuffers buffers_;
  std::vector<Link> links_;
  std::vector<int> attached_;
  std::vector<int> backlog_;
  std::vector<int> posted_;
  bool has_remote_peers_ = false;
  uint64_t last_serial_ = 0;
  std::function<void(int)> request_;
};

}  // namespace convoke
