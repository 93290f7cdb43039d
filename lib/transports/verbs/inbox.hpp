// The receiving half of a channel.
#pragma once

#include <deque>

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

class Inbox {
 public:
  explicit Inbox(Pair& pair) : pair_(pair) {}

  void on_eager(const Frame& frame, ReceivedFrame received);
  void on_offer(const Frame& frame);
  void on_write(uint32_t message);

  // As in Channel.
  const Header* peek() const { return announced_ == 0 ? nullptr : &messages_.front().header; }
  size_t receive(std::span<const Receive> queue);

  // Lets the peer write into the buffers of the receives that `receive` could not complete.
  void grant(std::span<const Receive> queue);

  // The queue pairs must have been stopped.
  void clear() { keep(0); }

  // Keeps only the leading messages that have arrived in full, and returns their number. The queue
  // pairs must have been stopped.
  size_t drop_incomplete();

 private:
  struct Incoming {
    Header header;
    const std::byte* place = nullptr;  // where the payload is, or will be; null until granted
    int writes_missing = 0;

    // Whichever of these is set keeps `place` valid.
    ReceivedFrame received;
    Arena::Lease lease;
    std::shared_ptr<Region> region;
  };

  bool has_come(size_t index) const;
  void keep(size_t count);
  Incoming& announce(const Frame& frame);
  bool grant_destination(size_t index, const Receive& receive);
  bool grant_lease(size_t index);
  void send_grant(size_t index, const std::byte* place, PathSet paths);

  Pair& pair_;
  uint32_t taken_ = 0;  // the sequence number of the first of `messages_`
  std::deque<Incoming> messages_;
  size_t announced_ = 0;       // leading messages whose eager frame or offer has arrived
  size_t considered_ = 0;      // leading receives that need no attempt at an early grant
  PathSet senders_paths_ = 0;  // the paths that the peer's last offer preferred
};

}  // namespace convoke::verbs
