#pragma once

#include <array>
#include <deque>
#include <string>

#include "base/aligned_buffer.hpp"
#include "transports/fabric/endpoint.hpp"
#include "transports/fabric/window.hpp"

namespace convoke::fabric {

// A channel over one libfabric endpoint. It also takes messages longer than the lane's largest.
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
  void watch(std::shared_ptr<network::LaneSocket> socket);

  // It has closed, though the peer is still there.
  bool has_lost_path() const { return closed_ && !peer_has_gone_; }

  size_t send(std::span<const Message> queue) override;
  size_t receive(std::span<const Receive> queue) override;
  const Header* peek() override;
  bool closed(Check check) override;
  bool maintain() override;
  bool wind_down() override;
  void quiesce() override;
  std::optional<std::string> register_device_memory(Region& region) override;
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
    size_t pieces_missing = 0;  // pieces of its body whose receives are posted but not complete
  };

  struct Incoming {
    Transfer transfer;
    Arrival* arrival;
  };

  bool is_inline(const Header& header) const {
    return header.size <= std::min(kLargestInline, route_.largest_transfer - sizeof(Packet));
  }
  Arrival& arrival(size_t ahead) { return inbox_[(receiving_.taken() + ahead) % kWindowMessages]; }

  bool post(const Message& message);
  Transfer send_packet(Packet packet, std::span<const std::byte> payload = {});
  bool signal(Packet::Kind kind, uint32_t sequence = 0);
  void on_packet(const Packet& packet, std::span<const std::byte> payload) override;
  size_t take_arrivals(std::span<const Receive> queue);
  bool ask_for(const Receive& receive);

  void progress();
  bool succeeded(const Transfer& transfer);
  void break_off(std::string reason);
  void linger();
  void look_for_close();
  void presume_delivered();

  Endpoint& endpoint_;
  const int rank_;
  const int peer_;
  const uint32_t key_;
  const bool waits_for_ready_;
  Route route_;
  bool has_greeted_ = false;
  bool was_greeted_ = false;

  SendWindow sending_;
  std::deque<Outgoing> outgoing_;
  Transfer signal_;      // the last packet that was not a message
  size_t posted_ = 0;    // messages that are posted, and that `send` has not yet counted as done
  size_t finished_ = 0;  // how many of those are complete
  std::optional<size_t> body_posted_;  // bytes posted of the next message, once its packet has gone
  uint32_t pieces_sent_ = 0;           // pieces of bodies, in total
  uint32_t pieces_wanted_ = 0;         // pieces for which the peer has posted receives, in total

  ReceiveWindow receiving_;
  uint32_t pieces_awaited_ = 0;
  bool owes_ready_ = false;
  std::array<Arrival, kWindowMessages> inbox_;
  std::deque<Incoming> incoming_;
  size_t asked_ = 0;       // incomplete receives that the provider has in full
  size_t body_asked_ = 0;  // the bytes that it has of the next receive

  std::shared_ptr<network::LaneSocket> socket_;
  bool peer_has_gone_ = false;
  std::string fault_;
  Time closes_at_ = kNever;
  bool closed_ = false;
};

}  // namespace convoke::fabric
