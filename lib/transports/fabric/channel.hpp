#pragma once

#include <array>
#include <deque>
#include <string>

#include "base/aligned_buffer.hpp"
#include "transports/fabric/endpoint.hpp"
#include "transports/fabric/window.hpp"

namespace convoke::fabric {

// A message may be longer than the lane's largest, if it is placed rather than borrowed.
class FabricChannel final : public Channel, private Endpoint::Listener {
 public:
  // What the two ends have agreed on.
  struct Route {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    uint32_t key = 0;
    size_t largest_transfer = 0;
  };

  FabricChannel(Endpoint& endpoint, const LaneShape& shape, int peer);
  ~FabricChannel() override;

  // The steps of a PairAttempt.
  uint32_t key() const { return key_; }
  void connect(Route route) { route_ = route; }
  bool prove();
  void watch(os::Descriptor socket);

  size_t send(std::span<const Message> queue) override;
  const Header* peek() override;
  const std::byte* borrow() override;
  void release() override;
  bool receive(std::byte* destination) override;
  bool closed() const override { return closed_ && finished_ == 0; }
  void look_for_close() override;
  bool wind_down() override;
  void quiesce() override;
  std::optional<std::string> device_obstacle(Region& region) override;
  pollfd arm(Interest interest) override;
  void disarm(short ready_events) override;

 private:
  using Transfer = Endpoint::Transfer;

  struct Outgoing {
    Transfer transfer;
    bool ends_message = false;
  };

  struct Arrival {
    bool present = false;
    bool seen = false;
    Header header;
    AlignedBuffer payload;
  };

  bool is_inline(const Header& header) const {
    return header.size <= std::min(kLargestInline, route_.largest_transfer - sizeof(Packet));
  }
  Arrival& next_arrival() { return inbox_[receiving_.taken() % kWindowMessages]; }

  bool post(const Message& message);
  Transfer send_packet(Packet packet, std::span<const std::byte> payload = {});
  bool signal(Packet::Kind kind, uint32_t sequence = 0);
  void on_packet(const Packet& packet, std::span<const std::byte> payload) override;
  bool place_body(std::byte* destination);

  void progress();
  bool succeeded(const Transfer& transfer);
  void break_off(std::string reason);
  void linger();
  void presume_delivered();

  Endpoint& endpoint_;
  const int rank_;
  const int peer_;
  const size_t largest_message_;
  const uint32_t key_;
  const bool waits_for_ready_;
  Route route_;
  bool has_greeted_ = false;
  bool was_greeted_ = false;

  SendWindow sending_;
  std::deque<Outgoing> outgoing_;
  Transfer signal_;                    // the last packet that was not a message
  size_t posted_ = 0;                  // of the messages that `send` has not yet returned
  size_t finished_ = 0;                // of those
  std::optional<size_t> body_posted_;  // of the next message, once its packet has gone
  uint32_t pieces_sent_ = 0;           // of bodies
  uint32_t pieces_wanted_ = 0;         // by the peer

  ReceiveWindow receiving_;
  uint32_t pieces_awaited_ = 0;
  bool owes_ready_ = false;
  std::array<Arrival, kWindowMessages> inbox_;
  Transfer incoming_;
  size_t body_placed_ = 0;
  Buffer lent_;

  os::Descriptor socket_;
  bool peer_has_gone_ = false;
  std::string fault_;
  Time closes_at_ = kNever;
  bool closed_ = false;
};

}  // namespace convoke::fabric
