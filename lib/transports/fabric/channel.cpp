#include "transports/fabric/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::fabric {
namespace {

using namespace std::chrono_literals;

// One slow peer must leave room in the endpoint's queue for the others.
constexpr size_t kMostOutgoing = 16;

// Twice this always fits a TCP socket's buffer, on which Endpoint::send relies.
constexpr size_t kInlineWindowOverTcp = kLargestInline;

// The pair's socket may close before the peer's last messages come, as they take another path.
constexpr Duration kLinger = 100ms;
constexpr Duration kLingerOverTcp = 1s;

bool holds_memory(const Endpoint::Transfer& transfer) {
  return transfer && transfer->pending && transfer->kind != Operation::Kind::packet_out;
}

// Some providers cannot be trusted with a body that nobody has asked for yet. RxM crashes if it is
// asked for after its sender has gone. In shm, it holds up later sends to other peers, which can
// deadlock a collective.
bool needs_receive_first(const Endpoint& endpoint) {
  const std::string_view provider = endpoint.info().fabric_attr->prov_name;
  return provider.ends_with("ofi_rxm") || (endpoint.traits().software && provider != "tcp");
}

}  // namespace

FabricChannel::FabricChannel(Endpoint& endpoint, const LaneShape& shape, int peer)
    : endpoint_(endpoint),
      rank_(shape.rank),
      peer_(peer),
      largest_message_(shape.largest_message),
      key_(endpoint.listen(*this)),
      waits_for_ready_(needs_receive_first(endpoint)),
      sending_(endpoint.traits().over_tcp ? kInlineWindowOverTcp : kWindowBytes) {}

FabricChannel::~FabricChannel() {
  quiesce();
  endpoint_.stop_listening(key_);
  endpoint_.alarm().ignore_socket(socket_.get());
}

bool FabricChannel::prove() {
  has_greeted_ = has_greeted_ || signal(Packet::Kind::greeting);
  progress();
  if (!fault_.empty()) fail(CONVOKE_ERROR_SYSTEM, "libfabric's test message failed: {}", fault_);
  return has_greeted_ && was_greeted_ && !signal_;
}

void FabricChannel::watch(os::Descriptor socket) {
  socket_ = std::move(socket);
  endpoint_.alarm().watch_socket(socket_.get(), [this] { look_for_close(); });
}

size_t FabricChannel::send(std::span<const Message> queue) {
  while (posted_ < queue.size() && post(queue[posted_])) ++posted_;
  progress();
  posted_ -= finished_;
  return std::exchange(finished_, 0);
}

// True once the provider has all of the message.
bool FabricChannel::post(const Message& message) {
  if (closes_at_ != kNever) return false;
  const std::span payload(message.data, message.header.size);
  if (!body_posted_) {
    if (!sending_.has_room()) {
      if (!sending_.has_pleaded() && signal(Packet::Kind::plea, sending_.taken())) {
        sending_.note_plea();
      }
      return false;
    }
    if (outgoing_.size() >= kMostOutgoing) return false;
    const bool whole = is_inline(message.header);
    const std::span carried = payload.first(whole ? payload.size() : 0);
    Transfer transfer =
        send_packet({.header = message.header, .sequence = sending_.next_sequence()}, carried);
    if (!transfer) return false;
    sending_.add(payload.size(), carried.size());
    outgoing_.push_back({std::move(transfer), whole});
    if (whole) return true;
    body_posted_ = 0;
  }

  while (*body_posted_ < payload.size()) {
    if (outgoing_.size() >= kMostOutgoing) return false;
    if (waits_for_ready_ && pieces_sent_ == pieces_wanted_) return false;
    const size_t size = std::min(payload.size() - *body_posted_, route_.largest_transfer);
    Transfer transfer =
        endpoint_.send_body(route_.address, body_tag(rank_), payload.subspan(*body_posted_, size));
    if (!transfer) return false;
    *body_posted_ += size;
    ++pieces_sent_;
    outgoing_.push_back({std::move(transfer), *body_posted_ == payload.size()});
  }
  body_posted_.reset();
  return true;
}

Endpoint::Transfer FabricChannel::send_packet(Packet packet, std::span<const std::byte> payload) {
  packet.key = route_.key;
  packet.taken = receiving_.taken();
  Transfer transfer = endpoint_.send_packet(route_.address, packet, payload);
  if (transfer) receiving_.note_telling();
  return transfer;
}

// False if it must be tried again.
bool FabricChannel::signal(Packet::Kind kind, uint32_t sequence) {
  if (closes_at_ != kNever) return false;
  Transfer transfer = send_packet({.kind = kind, .sequence = sequence});
  if (!transfer) return false;
  signal_ = std::move(transfer);
  return true;
}

void FabricChannel::on_packet(const Packet& packet, std::span<const std::byte> payload) {
  if (closes_at_ != kNever) linger();
  sending_.hear(packet.taken);
  if (packet.kind == Packet::Kind::greeting) was_greeted_ = true;
  if (packet.kind == Packet::Kind::plea) receiving_.hear_plea(packet.sequence);
  if (packet.kind == Packet::Kind::ready) pieces_wanted_ = packet.sequence;
  if (packet.kind != Packet::Kind::message) return;

  Arrival& arrival = inbox_[packet.sequence % kWindowMessages];
  if (!receiving_.admits(packet.sequence) || arrival.present ||
      payload.size() != (is_inline(packet.header) ? packet.header.size : 0)) {
    return break_off("a packet breaks the protocol");
  }
  receiving_.note_arrival();
  arrival.present = true;
  arrival.seen = false;
  arrival.header = packet.header;
  std::ranges::copy(payload, arrival.payload.reserve(payload.size()));
}

const Header* FabricChannel::peek() {
  Arrival& arrival = next_arrival();
  // A caller that comes back to a message without taking it must not hold up those behind it.
  if (!arrival.present || (arrival.seen && !incoming_)) progress();
  if (!arrival.present) return nullptr;
  arrival.seen = true;
  return &arrival.header;
}

const std::byte* FabricChannel::borrow() {
  Arrival& arrival = next_arrival();
  if (is_inline(arrival.header)) return arrival.payload.reserve(arrival.header.size);
  if (arrival.header.size > largest_message_) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer sent a message of {} bytes, but the limit is {}",
         arrival.header.size, largest_message_);
  }
  if (!lent_) lent_ = endpoint_.take_buffer();
  return place_body(lent_->data) ? lent_->data : nullptr;
}

bool FabricChannel::receive(std::byte* destination) {
  const Header& header = next_arrival().header;
  if (is_inline(header)) {
    std::copy_n(borrow(), header.size, destination);
  } else if (!place_body(destination)) {
    return false;
  }
  release();
  return true;
}

bool FabricChannel::place_body(std::byte* destination) {
  for (const size_t total = next_arrival().header.size; body_placed_ < total;) {
    const size_t size = std::min(total - body_placed_, route_.largest_transfer);
    if (!incoming_) {
      incoming_ =
          endpoint_.receive_body(body_tag(peer_), {destination + body_placed_, size}, lent_);
      if (incoming_) ++pieces_awaited_;
      owes_ready_ = incoming_ && waits_for_ready_;
    }
    if (!succeeded(incoming_)) progress();
    if (!succeeded(incoming_)) return false;
    incoming_.reset();
    body_placed_ += size;
  }
  return true;
}

void FabricChannel::release() {
  next_arrival().present = false;
  receiving_.note_taking();
  body_placed_ = 0;
  lent_.reset();
  if (receiving_.owes_credit()) progress();
}

void FabricChannel::progress() {
  if (owes_ready_) owes_ready_ = !signal(Packet::Kind::ready, pieces_awaited_);
  endpoint_.progress();
  if (receiving_.owes_credit() && signal(Packet::Kind::credit)) endpoint_.progress();
  for (; !outgoing_.empty() && succeeded(outgoing_.front().transfer); outgoing_.pop_front()) {
    if (outgoing_.front().ends_message) ++finished_;
  }
  if (succeeded(signal_)) signal_.reset();

  if (closes_at_ == kNever || closed_) return;
  endpoint_.alarm().keep_polling();
  closed_ = Clock::now() >= closes_at_;
  if (!closed_) return;
  look_for_close();
  if (peer_has_gone_) return presume_delivered();
  log(CONVOKE_LOG_WARNING, "libfabric lost the path from rank {} to rank {}: {}", rank_, peer_,
      fault_);
}

// A peer that takes its last message and exits may take the acknowledgement with it. If it died
// instead, the control plane says so.
void FabricChannel::presume_delivered() {
  for (; !outgoing_.empty() && !holds_memory(outgoing_.front().transfer); outgoing_.pop_front()) {
    if (outgoing_.front().ends_message) ++finished_;
  }
}

bool FabricChannel::succeeded(const Transfer& transfer) {
  if (!transfer || transfer->pending) return false;
  if (transfer->error != 0 && fault_.empty()) break_off(explain(transfer->error));
  return transfer->error == 0;
}

void FabricChannel::break_off(std::string reason) {
  fault_ = std::move(reason);
  linger();
}

void FabricChannel::linger() {
  closes_at_ = from_now(endpoint_.traits().over_tcp ? kLingerOverTcp : kLinger);
}

// Nothing is ever written to the socket.
void FabricChannel::look_for_close() {
  if (peer_has_gone_ || !socket_) return;
  char byte = 0;
  if (::recv(socket_.get(), &byte, 1, MSG_DONTWAIT) < 0 && (errno == EAGAIN || errno == EINTR)) {
    return;
  }
  peer_has_gone_ = true;
  endpoint_.alarm().ignore_socket(socket_.get());
  if (!closed_) linger();
}

bool FabricChannel::wind_down() {
  look_for_close();
  progress();
  return !signal_ || closes_at_ != kNever;
}

// This ends the endpoint's other channels too, but they belong to the same lane.
void FabricChannel::quiesce() {
  if (holds_memory(incoming_) ||
      std::ranges::any_of(outgoing_, holds_memory, &Outgoing::transfer)) {
    endpoint_.shut();
  }
}

std::optional<std::string> FabricChannel::device_obstacle(Region& region) {
  return endpoint_.admit(region);
}

pollfd FabricChannel::arm(Interest /*interest*/) { return endpoint_.arm(); }

void FabricChannel::disarm(short ready_events) { endpoint_.alarm().disarm(ready_events != 0); }

}  // namespace convoke::fabric
