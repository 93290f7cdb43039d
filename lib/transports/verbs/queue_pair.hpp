// A reliable connection to one peer, on one rail: one end of a path.
#pragma once

#include <string>

#include "transports/verbs/rail.hpp"

namespace convoke::verbs {

// Counts a queue pair's work requests, from 1. They complete in order.
using Ticket = uint64_t;

// Bytes in registered memory.
struct Source {
  std::span<const std::byte> bytes;
  uint32_t key = 0;
};

class QueuePair {
 public:
  explicit QueuePair(Rail& rail);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair() { stop(); }

  Rail& rail() const { return rail_; }
  QueuePairId id() const { return id_; }

  // If the peer's address is not resolved in time, that is a fault only on the last try.
  void connect(const PortAddress& port, QueuePairId peer, bool is_last_try);
  bool is_connected() const { return is_connected_; }
  uint32_t speed() const { return speed_; }  // as in speed_between

  // Posts the first request. Its completion shows that packets of the full size get through.
  void probe(Source page);
  bool is_proven() const { return completed_ > 0; }

  // Whether `send_inline` can take a payload of this size. A grant always fits.
  bool fits_inline(size_t payload) const {
    return sizeof(Frame) + payload <= std::max(most_inline_, kGrantBytes);
  }

  // A request is seen to complete only once it, or a later one, has asked for a signal.
  Ticket send_inline(const Frame& frame, std::span<const std::byte> payload, bool signal);
  Ticket send(Source frame, bool signal);
  Ticket write(Source source, uint64_t address, uint32_t key, uint32_t immediate);
  bool has_completed(Ticket ticket) const { return ticket <= completed_; }

  // Reads its completions, and the rail's.
  void poll();
  void request_completion_event();
  Arrivals& arrivals() { return arrivals_; }

  // Why it has stopped working, or empty.
  const std::string& fault() const { return fault_; }
  bool has_carried_data() const { return posted_ > 1; }

  // Once this returns, the device does nothing more for it. What had come is in `arrivals`.
  void stop();

 private:
  void create();
  int move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);
  void note(int error);
  Ticket post(ibv_send_wr request, std::span<ibv_sge> parts, bool signal);

  Rail& rail_;
  FatalEvent fatal_event_ = nullptr;
  std::optional<ReceiveQueue> own_slots_;  // if the rail has no shared queue
  Arrivals arrivals_;

  // Used only if the device cannot send a grant inline. It holds one frame for each entry of the
  // send queue.
  os::Mapping frame_copies_;
  Owned<ibv_mr> frame_memory_;

  Owned<ibv_cq> completions_;
  Owned<ibv_qp> pair_;  // null once stopped
  QueuePairId id_;
  bool is_connected_ = false;
  uint32_t speed_ = 0;
  size_t most_inline_ = 0;
  Ticket posted_ = 0;
  Ticket signalled_ = 0;
  Ticket completed_ = 0;
  std::string fault_;
};

}  // namespace convoke::verbs
