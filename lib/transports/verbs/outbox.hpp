// The sending half of a channel. A message is finished once the peer's device has acknowledged it.
// Until then it would be lost if this process exited.
#pragma once

#include <deque>

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

class Outbox {
 public:
  explicit Outbox(Pair& pair) : pair_(pair) {}

  // Starts what it can of the queue that Channel::send was given.
  void advance(std::span<const Message> queue);

  // Drops the leading messages that are finished, and returns their number.
  size_t collect();

  void add_credits(size_t credits);
  void on_grant(const Frame& frame, const Target& target);

  // Counts all that was posted as delivered. The peer may have received it, and exited before its
  // acknowledgement got through.
  void presume_delivered() { presumed_delivered_ = true; }

  // The queue pairs must have been stopped.
  void clear() { pending_.clear(); }

 private:
  struct Grant {
    Header header;
    PathSet paths = 0;
    Target target;
  };

  struct PendingSend {
    enum class State : uint8_t { offered, granted, posted };

    Message message;
    State state = State::offered;
    std::shared_ptr<Region> region;
    Arena::Lease copy;
    Grant grant;
    std::array<Ticket, kMostPaths> tickets = {};
  };

  std::optional<Grant>& early_grant(size_t index) {
    return early_grants_[(finished_ + index) % kCredits];
  }
  bool admit(const Message& message);
  void send_eagerly(PendingSend& send, bool signal);
  void offer(PendingSend& send, bool signal);
  static void accept(PendingSend& send, const Grant& grant);
  void write(PendingSend& send);
  bool is_delivered(const PendingSend& send) const;

  Pair& pair_;
  uint32_t finished_ = 0;            // the sequence number of the first of `pending_`
  std::deque<PendingSend> pending_;  // for the queue's leading messages
  // Grants for messages that are not in `pending_` yet, indexed by sequence number.
  std::array<std::optional<Grant>, kCredits> early_grants_;
  size_t credits_ = kCredits;
  bool presumed_delivered_ = false;
};

}  // namespace convoke::verbs
