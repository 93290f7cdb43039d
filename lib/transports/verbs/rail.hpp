// One port, as one lane uses it. All its queue pairs receive into one ring of slots.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "transports/verbs/arena.hpp"
#include "transports/verbs/frame.hpp"
#include "transports/verbs/ports.hpp"

namespace convoke::verbs {

class Rail;

// A frame that has come. It holds its slot, or else a copy.
class Parcel {
 public:
  struct Repost {
    void operator()(std::byte* slot) const;

    Rail* rail;
  };
  using Slot = std::unique_ptr<std::byte, Repost>;

  Parcel() = default;
  Parcel(Slot slot, size_t size) : slot_(std::move(slot)), size_(size) {}
  explicit Parcel(std::span<const std::byte> bytes)
      : copy_(bytes.begin(), bytes.end()), size_(bytes.size()) {}

  std::span<const std::byte> bytes() const { return {slot_ ? slot_.get() : copy_.data(), size_}; }

 private:
  Slot slot_;
  std::vector<std::byte> copy_;
  size_t size_ = 0;
};

// What has come for one queue pair.
struct Arrivals {
  std::deque<Parcel> frames;
  std::vector<uint32_t> writes;  // their immediates
};

class Rail {
 public:
  Rail(Port port, const Arena& inbound, const Arena& outbound);

  const Port& port() const { return port_; }
  const Device& device() const { return *port_.device; }
  uint32_t inbound_key() const { return inbound_->rkey; }
  uint32_t outbound_key() const { return outbound_->lkey; }

  Owned<ibv_cq> create_completion_queue(int size) const;
  ibv_cq* receipts() const { return receipts_.get(); }
  ibv_srq* ring() const { return ring_.get(); }

  void subscribe(uint32_t queue_pair, Arrivals& arrivals) { subscribers_[queue_pair] = &arrivals; }
  void unsubscribe(uint32_t queue_pair) { subscribers_.erase(queue_pair); }

  // Hands all that has come to its queue pairs.
  void poll();

  // Readable once a completion queue that asked for notice has an entry.
  int notices() const { return notices_->fd; }
  void clear_notices();

 private:
  friend Parcel::Repost;

  void deliver(const ibv_wc& receipt);
  int post(std::byte* slot);

  Port port_;
  os::Mapping slots_;
  Owned<ibv_mr> slots_memory_;
  Owned<ibv_mr> inbound_;
  Owned<ibv_mr> outbound_;
  Owned<ibv_comp_channel> notices_;
  os::HiddenFromChildren hidden_notices_;
  Owned<ibv_cq> receipts_;
  Owned<ibv_srq> ring_;
  size_t posted_ = 0;
  std::map<uint32_t, Arrivals*> subscribers_;
};

}  // namespace convoke::verbs
