// Wraps any channel so that it takes memory on a GPU.
//
// An ordinary message passes through a ring in pinned memory, or in device memory where the NIC can
// reach that, and looks on the wire like one from the host. A wide message is sent only to a peer
// that is known to have this wrapper too. A note announces it, and says either where the peer can
// read it, in this rank's outbox, or that it follows in fragments.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "executor/device/transfer_event.hpp"
#include "executor/device/ipc_handshake.hpp"
#include "executor/device/ring.hpp"
#include "executor/receiver.hpp"

namespace convoke {

class DeviceChannel final : public Channel, public Lender {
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
  bool attend() override { return inner_->attend(); }
  bool wind_down() override { return inner_->wind_down(); }
  void quiesce() override;
  pollfd arm(Interest interest) override;
  void disarm(short ready_events) override { inner_->disarm(ready_events); }

  // While kernels compute, a borrowed payload lies where they can read it.
  const std::byte* borrow() override;
  void release() override;
  std::byte* claim() override { return nullptr; }

  // Reads and answers notes, which the peer may need whatever this rank is waiting for.
  void pump();

  // A loan is settled when the reader has returned it, and the owner has confirmed that it had not
  // given up meanwhile. Until then, neither's call may end.
  Loans loans() const { return loans_; }
  bool has_settled(Loans loans) const {
    return settled_.given >= loans.given && settled_.taken >= loans.taken;
  }

  // Both ends must call it, with nothing on its way between them.
  void reconsider_ipc() { ipc_.restart_if_late(); }

 private:
  static constexpr uint64_t kNoteTag = UINT64_MAX;
  static constexpr uint64_t kFragmentTag = UINT64_MAX - 1;

  struct Note {
    enum Kind : uint64_t {
      offer,      // `handle`
      answer,     // `value`: an IpcHandshake::Answer
      loan,       // `header`; `value`: the payload's offset in the offered memory
      fragments,  // `header`
      returned,   // `value`: how many loans
      confirmed,  // `value`: how many loans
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
    bool is_last = false;  // of one of the lane's messages
    std::optional<Note> note;
  };

  struct Rings {
    Ring staged_out, staged_in, outbox, inbox;
  };

  // Only a peer with which GPU memory is exchanged has these.
  const Workspace::PeerShare& share() const { return workspace_.share_of(peer_.rank); }
  Rings& rings();

  // Sending: channel_send.cpp. Those that give a bool give false while they must wait.
  bool take(const Message& message);
  bool lend(const Message& message);
  bool send_in_fragments(const Message& message);
  bool stage(Header header, const std::byte* data, bool is_last);
  void send_note(const Note& note, Ticket ready = 0, bool is_last = false);
  void push();
  void report_path(convoke_gpu_path path);
  std::string why_staged() const;

  // Receiving: channel_receive.cpp.
  const Header* read_notes();
  void act_on(const Note& note);
  bool receive_on_gpu(const Receive& receive);
  bool fill_slot(Header header);
  bool unstage(std::byte* destination, Header header);
  bool assemble(std::byte* destination);
  const std::byte* lent_payload() const;
  void finish_with_loan();
  [[noreturn]] void fail_on_bad_note() const;

  // Choosing a path: channel.cpp. Null until it is known.
  std::optional<bool> can_go_direct(size_t size);
  std::optional<bool> can_lend();
  void offer_outbox();

  std::unique_ptr<Channel> inner_;
  Receiver inner_receiver_;
  Common& common_;
  DeviceEngine& engine_;
  const Workspace& workspace_;
  const Peer peer_;
  std::optional<Rings> rings_;

  std::deque<Outgoing> outgoing_;
  std::vector<Message> ready_;  // those of `outgoing_` that the channel was last offered and left
  size_t taken_ = 0;            // of the lane's queue
  size_t finished_ = 0;         // of those
  std::optional<size_t> bytes_staged_;  // of a wide message that has been announced

  std::deque<Note> announced_;
  size_t bytes_placed_ = 0;
  std::byte* slot_ = nullptr;  // is being filled, or is lent to the lane
  Ring* slot_ring_ = nullptr;
  bool lacks_room_ = false;
  enum class Borrowed : uint8_t { from_channel, slot, loan, assembly } borrowed_ = {};

  Loans loans_;
  Loans settled_;
  uint64_t loans_back_ = 0;
  std::deque<Ticket> last_reads_;  // of the loans that this rank has yet to return

  std::optional<std::string> direct_obstacle_;
  IpcHandshake ipc_;
  uint32_t paths_logged_ = 0;
};

}  // namespace convoke
