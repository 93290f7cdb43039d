// The receiving half of a channel.
#pragma once

#include <deque>

#include "transports/verbs/pair.hpp"

namespace convoke::verbs {

class Inbox {
 public:
  explicit Inbox(Pair& pair) : pair_(pair) {}

  void on_eager(const Frame& frame, Parcel parcel);
  void on_offer(const Frame& frame);
  void on_write(uint32_t immediate);

  // As in Channel.
  const Header* peek() const { return letters_.empty() ? nullptr : &letters_.front().header; }
  size_t receive(std::span<const Receive> queue);

  // The queue pairs must have been stopped.
  void clear() { letters_.clear(); }

  // Likewise. It keeps the leading messages that have come whole, and returns their number.
  size_t drop_incomplete();

 private:
  struct Letter {
    bool has_come() const { return place != nullptr && writes_missing == 0; }

    Header header;
    RailSet senders_rail = 0;
    const std::byte* place = nullptr;  // where the payload is, or will be; null until granted
    int writes_missing = 0;

    // What keeps that place.
    Parcel parcel;
    Arena::Lease lease;
    std::shared_ptr<Region> region;
  };

  Letter& add(const Frame& frame);
  RailSet rails_for(const Letter& letter, const Region* destination);
  bool grant_destination(size_t index, std::byte* destination);
  bool grant_lease(size_t index);
  void grant(size_t index, const std::byte* place, RailSet rails);

  Pair& pair_;
  std::deque<Letter> letters_;
  uint32_t taken_ = 0;  // a write's immediate is its message's number, counted like this
};

}  // namespace convoke::verbs
