// Wraps any channel so that it can send from and receive into memory on a GPU.
//
// An ordinary message is staged through a ring in pinned memory, or in device memory if the NIC can
// reach that. On the wire it looks like a message from host memory.
//
// A wide message may be larger than the inner channel allows, so it goes only to a peer that is
// known to have this wrapper too. A control message announces it. The peer then either reads it in
// place from this rank's outbox, which it has mapped by IPC, or receives it in fragments.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "executor/device/ipc_handshake.hpp"
#include "executor/device/ring.hpp"
#include "executor/device/transfer_event.hpp"
#include "executor/receiver.hpp"

namespace convoke {

class DeviceChannel final : public Channel, public ZeroCopyReader {
 public:
  // What one lane's wrappers share.
  struct Common {
    DeviceEngine engine;
    ReceiveBuffers& buffers;
    bool moved = false;
    uint64_t last_serial = uint64_t{1} << 63;  // far from those of the lane's own messages
  };

  struct Peer {
    int rank;
    const std::atomic<convoke_transport>& transport;
    std::atomic<convoke_gpu_path>& path;
  };

  DeviceChannel(std::unique_ptr<Channel> inner, Common& common, Peer peer);

  size_t send(std::span<const Message> queue) override;
  // A copy to the GPU has only been started on return.
  size_t receive(std::span<const Receive> queue) override;
  const Header* peek() override;
  bool closed(Check check) override { return inner_->closed(check) && !lacks_room_; }
  bool maintain() override { return inner_->maintain(); }
  bool wind_down() override { return inner_->wind_down(); }
  void quiesce() override;
  pollfd arm(Interest interest) override;
  void disarm(short ready_events) override { inner_->disarm(ready_events); }

  // If kernels do the call's arithmetic, the payload is put where they can read it.
  const std::byte* view() override;
  void release() override;
  std::byte* begin_overwrite() override { return nullptr; }

  // Handles control messages. Call it whatever this rank is waiting for, since the peer may be
  // waiting for a reply.
  void pump();

  // A read of an outbox is settled when the reader has reported it done, and the owner has
  // confirmed that it had not failed meanwhile. Until then, neither rank's call may end.
  OutboxReads reads() const { return reads_; }
  bool has_settled(OutboxReads reads) const {
    return settled_.by_peer >= reads.by_peer && settled_.by_this_rank >= reads.by_this_rank;
  }

  // Tries IPC again if mapping was too slow before. Both ranks must call it, with no message in
  // flight between them.
  void reconsider_ipc() { ipc_.restart_if_late(); }

 private:
  static constexpr uint64_t kControlTag = UINT64_MAX;
  static constexpr uint64_t kFragmentTag = UINT64_MAX - 1;

  struct ControlMessage {
    enum Kind : uint64_t {
      offer,      // `handle`
      answer,     // `value`: an IpcHandshake::Answer
      in_outbox,  // `header`; `value`: the payload's offset in the offered memory
      fragments,  // `header`
      read_done,  // `value`: how many reads of the outbox
      confirmed,  // `value`: how many of those reports
    };

    Kind kind = offer;
    uint64_t value = 0;
    Header header;
    MemoryHandle handle;
  };

  struct Outgoing {
    Message message;
    Ticket ready = 0;
    Ring* ring = nullptr;  // has the payload
    bool is_last = false;  // sending it completes one of the lane's messages
    std::optional<ControlMessage> control;
  };

  struct Rings {
    Ring staged_out, staged_in, outbox, inbox;
  };

  // Only a peer with which GPU memory is exchanged has these.
  const Workspace::PeerShare& share() const { return workspace_.share_of(peer_.rank); }
  Rings& rings();

  // Sending: channel_send.cpp. Those that return a bool return false while they must wait.
  bool take(const Message& message);
  bool send_through_outbox(const Message& message);
  bool send_in_fragments(const Message& message);
  bool stage(Header header, const std::byte* data, bool is_last);
  void send_control(const ControlMessage& control, Ticket ready = 0, bool is_last = false);
  void push();
  void report_path(convoke_gpu_path path);
  std::string why_staged() const;

  // Receiving: channel_receive.cpp.
  const Header* read_control_messages();
  void act_on(const ControlMessage& control);
  bool receive_on_gpu(const Receive& receive);
  bool fill_slot(Header header);
  bool unstage(std::byte* destination, Header header);
  bool assemble(std::byte* destination);
  const std::byte* payload_in_outbox() const;
  void finish_outbox_read();
  [[noreturn]] void fail_on_bad_message() const;

  // Choosing a path: channel.cpp. An empty result means that it is not known yet.
  std::optional<bool> can_go_direct(size_t size);
  std::optional<bool> can_use_ipc();
  void offer_outbox();

  std::unique_ptr<Channel> inner_;
  Receiver inner_receiver_;
  Common& common_;
  DeviceEngine& engine_;
  const Workspace& workspace_;
  const Peer peer_;
  std::optional<Rings> rings_;

  std::deque<Outgoing> outgoing_;
  std::vector<Message> ready_;          // the front of `outgoing_`: staged, but not yet sent
  size_t taken_ = 0;                    // how many of the lane's queued messages have been taken up
  size_t finished_ = 0;                 // how many of those have been sent
  std::optional<size_t> bytes_staged_;  // of a wide message that has been announced

  std::deque<ControlMessage> announced_;
  size_t bytes_placed_ = 0;
  std::byte* slot_ = nullptr;  // is being filled, or the lane is viewing it
  Ring* slot_ring_ = nullptr;
  bool lacks_room_ = false;
  enum class Viewed : uint8_t { from_channel, slot, peer_outbox, assembly } viewed_ = {};

  OutboxReads reads_;
  OutboxReads settled_;
  uint64_t reads_done_by_peer_ = 0;
  std::deque<Ticket> last_reads_;  // of this rank's reads that it has yet to report done

  std::optional<std::string> direct_obstacle_;
  IpcHandshake ipc_;
  uint32_t paths_logged_ = 0;
};

}  // namespace convoke
