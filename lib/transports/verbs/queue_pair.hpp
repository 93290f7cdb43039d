// A reliable connection to one peer, on one rail.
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
  Endpoint endpoint() const { return {rail_.port().address, number_, first_packet_}; }
  void connect(const Endpoint& peer);

  // The first request. Its completion shows that packets of the full size get through.
  void probe(Source page);
  bool is_proven() const { return completed_ > 0; }

  bool fits_inline(size_t payload) const { return sizeof(Frame) + payload <= most_inline_; }

  // A request is seen to complete only once it, or a later one, has asked for a signal.
  Ticket send_inline(const Frame& frame, std::span<const std::byte> payload, bool signal);
  Ticket send(Source frame, bool signal);
  Ticket write(Source source, uint64_t address, uint32_t key, uint32_t immediate);
  bool has_completed(Ticket ticket) const { return ticket <= completed_; }

  // Reads its completions, and the rail's.
  void poll();
  void ask_for_notice();
  Arrivals& arrivals() { return arrivals_; }

  // Why it has stopped working, or empty.
  const std::string& fault() const { return fault_; }
  bool has_carried_data() const { return posted_ > 1; }

  // Once this returns, the device does nothing more for it. What had come is in `arrivals`.
  void stop();

 private:
  void create();
  void move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);
  Ticket post(ibv_send_wr request, std::span<ibv_sge> parts, bool signal);

  Rail& rail_;
  Arrivals arrivals_;
  Owned<ibv_cq> completions_;
  Owned<ibv_qp> pair_;  // null once stopped
  uint32_t number_ = 0;
  uint32_t first_packet_ = 0;
  size_t most_inline_ = 0;
  Ticket posted_ = 0;
  Ticket signalled_ = 0;
  Ticket completed_ = 0;
  std::string fault_;
};

}  // namespace convoke::verbs
