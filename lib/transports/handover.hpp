// Carries a pair's messages over from a channel that has failed to the next, so that each comes
// once and in order. Each end says how many it has got, and the other sends the rest again. Those
// are still in its queue, since a send finishes only when the peer's device has the message.
#pragma once

#include <deque>

#include "base/error.hpp"
#include "transports/rdma.hpp"

namespace convoke {

class Handover {
 public:
  // As in Channel. `present` is null between channels.
  size_t send(Channel* present, std::span<const Message> queue) {
    size_t finished = std::min<uint64_t>(peer_has_ - std::min(peer_has_, sent_), queue.size());
    if (present != nullptr && finished < queue.size()) {
      finished += present->send(queue.subspan(finished));
    }
    sent_ += finished;
    return finished;
  }

  size_t receive(Channel* present, std::span<const Receive> queue) {
    size_t complete = 0;
    while (!retired_.empty() && complete < queue.size()) {
      auto& [channel, left] = retired_.front();
      const size_t taken = channel->receive(queue.subspan(complete));
      complete += taken;
      left -= taken;
      if (left == 0) retired_.pop_front();
    }
    if (present != nullptr && complete < queue.size()) {
      complete += present->receive(queue.subspan(complete));
    }
    received_ += complete;
    return complete;
  }

  const Header* peek(Channel* present) {
    if (!retired_.empty()) return retired_.front().channel->peek();
    return present != nullptr ? present->peek() : nullptr;
  }

  void quiesce() { retired_.clear(); }

  // Returns how many messages this end has got, since the pair began.
  uint64_t retire(std::unique_ptr<RecoverableChannel> channel) {
    if (const size_t left = channel->retire()) retired_.push_back({std::move(channel), left});
    uint64_t total = received_;
    for (const Retired& retired : retired_) total += retired.left;
    return total;
  }

  void note_peer_has(uint64_t messages) {
    if (messages < sent_) fail(CONVOKE_ERROR_SYSTEM, "a failed RDMA link has lost a message");
    peer_has_ = messages;
  }

  // It grows for as long as the pair's channels are of use.
  uint64_t progress() const { return sent_ + received_; }

 private:
  struct Retired {
    std::unique_ptr<Channel> channel;
    size_t left = 0;  // to receive
  };

  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  uint64_t peer_has_ = 0;
  std::deque<Retired> retired_;
};

}  // namespace convoke
