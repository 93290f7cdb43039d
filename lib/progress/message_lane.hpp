// Tagged sends and receives.
//
// A small message is sent eagerly, while the sender has credit: a count of the bytes that the
// receiver will buffer for it. Any other message uses a rendezvous. The sender makes an offer, and
// sends the data once the receiver accepts. A tiny message's data is inside its offer, so its
// receive needs no round trip.
//
// Credit is returned only on frames that are sent anyway. A frame of its own could arrive after the
// sender had exited, which would reset the TCP connection and lose data still in flight.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "base/integer_map.hpp"
#include "executor/device/transfer_event.hpp"
#include "progress/lane.hpp"
#include "progress/matcher.hpp"
#include "progress/message_frame.hpp"

namespace convoke {

// call.operation tells a send from a receive, and call.root is the tag.
struct MessageTask final : Task {
  bool is_on_gpu() const { return gpu && gpu->all_on_gpu; }
  bool is_send() const { return call.operation == Operation::send; }

  std::vector<std::span<std::byte>> outputs() const override {
    if (is_send() || bytes == 0) return {};
    return {{data, bytes}};
  }

  int peer = 0;  // or CONVOKE_ANY_SOURCE
  std::byte* data = nullptr;
  uint64_t bytes = 0;
  convoke_envelope* envelope = nullptr;
  uint64_t turn = 0;  // orders those that are held up
  bool begun = false;
  bool sent_in_offer = false;
  std::optional<TransferEvent> last_step;  // set once the lane has done its part
};

class MessageLane final : public Lane {
 public:
  explicit MessageLane(const LaneSetup& setup);

  // Any thread may read these.
  uint64_t sends_made() const { return sends_made_.value(); }
  uint64_t receives_made() const { return receives_made_.value(); }

 private:
  // A message that has come, or has been offered.
  struct Arrival {
    int source = 0;
    int tag = 0;
    uint8_t dtype = 0;
    uint64_t bytes = 0;

    enum class State : uint8_t { offered, flowing, held } state = State::offered;
    uint32_t offer = 0;
    MessageTask* local_send = nullptr;  // the offer is this rank's own
    MessageTask* receive = nullptr;     // once it is matched
    bool buffered = false;              // no receive matched it, so its data goes to `buffer`
    bool on_credit = false;
    bool came_in_offer = false;
    bool accepted = false;
    bool from_gpu = false;
    std::vector<std::byte> buffer;
    uint64_t bytes_come = 0;
  };
  using ArrivalPtr = std::shared_ptr<Arrival>;

  struct Peer {
    uint64_t credit_spent = 0;
    uint32_t offers_made = 0;
    IntegerMap<MessageTask*> offered;
    std::deque<std::pair<uint64_t, MessageTask*>> sending;  // with the serial that it waits for

    uint64_t credit_owed = 0;
    uint64_t buffered_cost = 0;
    uint32_t offers_seen = 0;
    std::deque<ArrivalPtr> flowing;        // in the order accepted
    std::optional<Header> first_fragment;  // of the front of `flowing`, once it starts to arrive
    size_t fragments_ahead = 0;            // how many of its receives are posted at a time
  };

  void admit(Task& task) override;
  bool advance() override;
  void list_waits(const Task& task, std::vector<int>& ranks) const override;
  void list_senders(std::vector<int>& peers) const override;
  void on_departure(Departed departed) override;

  void begin_admitted();
  void begin(MessageTask& task);
  void end(MessageTask& task);
  void retire(MessageTask& task);
  void begin_send(MessageTask& task);
  void send_frame(int rank, MessageFrame frame, const void* data, size_t size);
  size_t fragment_bytes(const MessageTask& send, bool to_gpu) const;
  void send_data(int rank, uint32_t offer, bool to_gpu);
  void end_when_sent(MessageTask& task);
  bool finish_sends();

  // message_lane_receive.cpp
  void begin_receive(MessageTask& task);
  bool poll(int rank);
  bool read_frame(int rank, Channel& channel);
  void read_message(int rank, MessageFrame frame, std::span<const std::byte> payload);
  void begin_data(int rank, Header header);
  bool read_data(int rank, Channel& channel);
  void arrive(const ArrivalPtr& arrival, std::optional<const std::byte*> payload);
  void match(const ArrivalPtr& arrival, MessageTask& receive);
  void accept(const ArrivalPtr& arrival);
  void send_accept(Arrival& arrival);
  void deliver(Arrival& arrival, const std::byte* data);
  [[noreturn]] static void fail_on_bad_frame(int rank);

  // message_lane_departures.cpp
  void depend_on(int peer);
  void note_loss(int rank);
  bool has_gone(int rank) const;
  std::optional<int> missing_rank(int peer) const;
  bool halt_if_peer_has_gone();

  // message_lane_gpu.cpp
  void hold_up(MessageTask& task);
  bool is_behind_another(const MessageTask& task) const;
  bool begin_held_up();
  void copy(std::byte* to, const std::byte* from, size_t bytes);
  size_t wide_fragment_bytes() const;
  void end_after_gpu(MessageTask& task);
  bool advance_gpu();
  static bool needs_peer(const MessageTask& task);

  using Queues = std::map<int, std::deque<MessageTask*>>;  // by peer; none is empty

  std::map<int, Peer> peers_;
  std::vector<int> sending_to_;  // the peers whose `sending` is not empty
  int steps_before_flush_ = 0;   // lets accepts gather, so that one system call sends many
  std::deque<MessageTask*> admitted_;
  matching::PostedReceives<MessageTask*> posted_;
  matching::UnexpectedMessages<ArrivalPtr> unexpected_;

  Queues held_up_sends_;  // they wait for their streams, or behind others that do
  Queues held_up_receives_;
  uint64_t turns_ = 0;
  Queues ending_;  // only the GPU's part is left

  std::map<int, bool> departed_;                // by rank: whether it left in good order
  std::set<int> drained_;                       // their channels have closed, and hold nothing more
  std::unordered_map<int, size_t> begun_with_;  // tasks that have not ended, by peer
  std::vector<int> to_check_;  // peers that a call may need, and that may have gone

  Counter sends_made_;
  Counter receives_made_;
};

}  // namespace convoke
