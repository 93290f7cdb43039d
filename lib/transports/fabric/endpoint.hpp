// One RDM endpoint, which all of a lane's channels on one device share.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "transports/fabric/alarm.hpp"
#include "transports/fabric/devices.hpp"
#include "transports/fabric/memory.hpp"
#include "transports/fabric/packet.hpp"

namespace convoke::fabric {

// One operation. The endpoint keeps it until the provider has finished with it.
struct Operation {
  enum class Kind : uint8_t { packet_in, packet_out, body_in, body_out };

  fi_context2 context = {};  // for the provider's use; a completion gives its address
  Kind kind = Kind::packet_in;
  bool pending = false;
  bool abandoned = false;
  int error = 0;
  std::span<std::byte> bytes;  // the destination of an incoming body
  Registrar::Access access;
  Buffer buffer;  // holds a packet, or a body that cannot be registered where it is
};

class Endpoint {
  struct Abandon {
    void operator()(Operation* operation) const;
    Endpoint* endpoint;
  };

 public:
  // Null if the provider cannot take the operation yet.
  using Transfer = std::unique_ptr<Operation, Abandon>;

  class Listener {
   public:
    virtual void on_packet(const Packet& packet, std::span<const std::byte> payload) = 0;

   protected:
    ~Listener() = default;
  };

  Endpoint(const Device& device, const LaneShape& shape);
  ~Endpoint() { shut(); }

  const Traits& traits() const { return traits_; }
  const fi_info& info() const { return *info_; }
  std::string name() const;
  fi_addr_t add_peer(const std::string& name);

  // The most that one operation may carry.
  size_t largest_transfer() const { return largest_transfer_; }

  // Returns the key that packets for the listener must carry.
  uint32_t listen(Listener& listener);
  void stop_listening(uint32_t key) { listeners_.erase(key); }

  Transfer send_packet(fi_addr_t peer, const Packet& packet, std::span<const std::byte> payload);
  Transfer send_body(fi_addr_t peer, uint64_t tag, std::span<const std::byte> bytes);
  Transfer receive_body(uint64_t tag, std::span<std::byte> bytes);
  std::string admit(Region& region);

  // Lets the provider work, and handles what it has completed.
  void progress();

  pollfd arm();
  Alarm& alarm() { return alarm_; }

  // Drops every operation, for good. No other way to cancel them works on all providers.
  void shut();

 private:
  Transfer begin(Operation::Kind kind);
  Transfer send(Transfer transfer, fi_addr_t peer, uint64_t tag, std::span<const std::byte> bytes);
  Transfer settle(Transfer transfer, ssize_t result);
  void post_packet_buffers();
  void complete(Operation& operation, size_t size);
  void complete_with_error();
  void recycle(Operation& operation);

  void cancel_operations();
  Owned<fid_cq> open_queue();
  Owned<fid_ep> open_endpoint();

  const Traits traits_;
  const std::string nic_;
  bool needs_gpu_driver_ = false;  // to reach a GPU's memory
  const Info info_;
  Alarm alarm_;
  int wait_object_ = -1;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> queue_;
  Owned<fid_ep> endpoint_;
  Registrar registrar_;
  size_t largest_transfer_;

  BufferPool packets_;
  BufferPool bodies_;
  std::deque<Operation> operations_;
  std::vector<Operation*> unused_;
  std::vector<Operation*> unposted_;  // packet receives that have yet to be posted
  size_t transfers_pending_ = 0;
  std::unordered_map<uint32_t, Listener*> listeners_;
};

}  // namespace convoke::fabric
