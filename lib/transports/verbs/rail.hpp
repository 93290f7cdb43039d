// One port, as one lane uses it. All its queue pairs receive into one shared queue, if the device
// has such a thing, and otherwise each into its own. Either way, one queue gets their completions.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "transports/verbs/frame.hpp"
#include "transports/verbs/ports.hpp"
#include "transports/verbs/receive_queue.hpp"

namespace convoke::verbs {

// The number of receive slots of a queue pair, where there is no shared queue.
inline constexpr size_t kOwnSlots = kCredits;

// What has come for one queue pair.
struct Arrivals {
  std::deque<ReceivedFrame> frames;
  std::vector<uint32_t> writes;  // their immediates
};

class Rail {
 public:
  Rail(Port port, int ranks, const Arena& inbound, const Arena& outbound);

  const Port& port() const { return port_; }
  const Device& device() const { return *port_.device; }
  uint32_t inbound_key() const { return inbound_->rkey; }
  uint32_t outbound_key() const { return outbound_->lkey; }

  // Looks at the port again, and says why it cannot take a new queue pair. Empty if it can.
  std::string obstacle(const RdmaOptions& options);

  // The event that has broken all its queue pairs, or null.
  const char* fault() const {
    return fault_ != nullptr ? fault_.load() : device().events().device_fault();
  }

  Owned<ibv_cq> create_completion_queue(size_t size, FatalEvent& fault) const;
  ibv_cq* receive_completions() const { return receive_completions_.get(); }
  ibv_srq* shared_queue() const { return shared_queue_.get(); }  // null if there is none

  void subscribe(uint32_t queue_pair, Arrivals& arrivals) { subscribers_[queue_pair] = &arrivals; }
  void unsubscribe(uint32_t queue_pair) { subscribers_.erase(queue_pair); }

  // Reads the receive completions, and adds each to its queue pair's Arrivals.
  void poll();

  // Readable once a completion queue whose notification was requested has an entry.
  int completion_events() const { return completion_events_->fd; }
  void clear_completion_events();

 private:
  void create_receive_queues(int ranks);
  void deliver(const ibv_wc& completion);
  void grow_shared_queue();

  Port port_;
  FatalEvent fault_ = nullptr;
  Owned<ibv_mr> inbound_;
  Owned<ibv_mr> outbound_;
  Owned<ibv_comp_channel> completion_events_;
  os::HiddenFromChildren hidden_events_;
  size_t most_slots_ = 0;  // in all its receive queues
  std::optional<ReceiveQueue> shared_slots_;
  Owned<ibv_cq> receive_completions_;
  Owned<ibv_srq> shared_queue_;
  std::map<uint32_t, Arrivals*> subscribers_;
};

}  // namespace convoke::verbs
