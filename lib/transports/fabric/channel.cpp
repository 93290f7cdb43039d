#include "transports/fabric/channel.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::fabric {
namespace {

using namespace std::chrono_literals;

// One slow peer must leave room in the endpoint's queues for the others.
constexpr size_t kMostOutgoing = 16;
constexpr size_t kMostIncoming = 8;

// The window can be exceeded by one packet. Twice this always fits in a TCP socket's buffer, which
// Endpoint::send relies on.
constexpr size_t kInlineWindowOverTcp = kLargestInline;

// The pair's socket may close before the peer's last messages come, as they take another path.
constexpr Duration kLinger = 100ms;
constexpr Duration kLingerOverTcp = 1s;

bool holds_memory(const Endpoint::Transfer& transfer) {
  return transfer && transfer->pending && transfer->kind != Operation::Kind::packet_out;
}

// Some providers mishandle a body that arrives before its receive is posted. RxM crashes if the
// receive is posted after the sender has exited. In shm, the body holds up later sends to other
// peers, which can deadlock a collective. These providers also get only one body at a time, since
// RxM crashes if its endpoint is closed while several are under way.
bool needs_receive_first(const Endpoint& endpoint) {
  const std::string_view provider = endpoint.info().fabric_attr->prov_name;
  return provider.ends_with("ofi_rxm") || (endpoint.traits().software && provider != "tcp");
}

}  // namespace

FabricChannel::FabricChannel(Endpoint& endpoint, const LaneShape& shape, int peer)
    : endpoint_(endpoint),
      rank_(shape.rank),
      peer_(peer),
      key_(endpoint.listen(*this)),
      waits_for_ready_(needs_receive_first(endpoint)),
      sending_(endpoint.traits().over_tcp ? kInlineWindowOverTcp : kWindowBytes) {}

FabricChannel::~FabricChannel() {
  quiesce();
  endpoint_.stop_listening(key_);
  if (socket_) endpoint_.alarm().ignore_socket(*socket_);
}

bool FabricChannel::prove() {
  has_greeted_ = has_greeted_ || signal(Packet::Kind::greeting);
  progress();
  if (!fault_.empty()) fail(CONVOKE_ERROR_SYSTEM, "libfabric's test message failed: {}", fault_);
  return has_greeted_ && was_greeted_ && !signal_;
}

void FabricChannel::watch(std::shared_ptr<network::LaneSocket> socket) {
  socket_ = std::move(socket);
  maintain();
}

bool FabricChannel::maintain() {
  if (!peer_has_gone_) endpoint_.alarm().watch_socket(*socket_, [this] { look_for_close(); });
  look_for_close();
  return false;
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
      if (!sending_.has_requested_credit() &&
          signal(Packet::Kind::credit_request, sending_.taken())) {
        sending_.note_credit_request();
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
  if (transfer) receiving_.note_reported();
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
  if (packet.kind == Packet::Kind::credit_request) receiving_.on_credit_request(packet.sequence);
  if (packet.kind == Packet::Kind::ready) pieces_wanted_ = packet.sequence;
  if (packet.kind != Packet::Kind::message) return;

  Arrival& message = inbox_[packet.sequence % kWindowMessages];
  if (!receiving_.admits(packet.sequence) || message.present ||
      payload.size() != (is_inline(packet.header) ? packet.header.size : 0)) {
    return break_off("a packet breaks the protocol");
  }
  receiving_.note_arrival();
  message.present = true;
  message.seen = false;
  message.header = packet.header;
  std::ranges::copy(payload, message.payload.reserve(payload.size()));
}

const Header* FabricChannel::peek() {
  Arrival& next = arrival(0);
  // Also poll if the caller has seen this message before and left it, so that later ones still
  // arrive.
  if (!next.present || (next.seen && incoming_.empty())) progress();
  if (!next.present) return nullptr;
  next.seen = true;
  return &next.header;
}

size_t FabricChannel::receive(std::span<const Receive> queue) {
  size_t complete = take_arrivals(queue);
  if (complete < queue.size()) {
    progress();
    complete += take_arrivals(queue.subspan(complete));
  }
  if (owes_ready_ || receiving_.owes_credit()) progress();
  return complete;
}

size_t FabricChannel::take_arrivals(std::span<const Receive> queue) {
  for (; !incoming_.empty() && succeeded(incoming_.front().transfer); incoming_.pop_front()) {
    --incoming_.front().arrival->pieces_missing;
  }
  while (asked_ < std::min<size_t>(queue.size(), kWindowMessages) && ask_for(queue[asked_])) {
    ++asked_;
  }
  size_t complete = 0;
  for (; complete < asked_ && arrival(0).pieces_missing == 0; ++complete) {
    arrival(0).present = false;
    receiving_.note_taking();
  }
  asked_ -= complete;
  return complete;
}

// True once the payload is in place, or the provider has a receive for every piece of it.
bool FabricChannel::ask_for(const Receive& receive) {
  Arrival& message = arrival(asked_);
  if (!message.present) return false;
  check_header(message.header, receive.header);
  const size_t total = receive.header.size;
  if (is_inline(receive.header)) {
    std::copy_n(message.payload.data(), total, receive.data);
    return true;
  }
  while (body_asked_ < total) {
    if (incoming_.size() >= (waits_for_ready_ ? 1 : kMostIncoming)) return false;
    const size_t size = std::min(total - body_asked_, route_.largest_transfer);
    Transfer transfer = endpoint_.receive_body(body_tag(peer_), {receive.data + body_asked_, size});
    if (!transfer) return false;
    incoming_.push_back({std::move(transfer), &message});
    body_asked_ += size;
    ++message.pieces_missing;
    ++pieces_awaited_;
    owes_ready_ = waits_for_ready_;
  }
  body_asked_ = 0;
  return true;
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

// A peer may receive its last message and exit before the acknowledgement is sent. If it crashed
// instead, the control plane reports that.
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

bool FabricChannel::closed(Check check) {
  if (check == Check::thorough) look_for_close();
  return closed_ && finished_ == 0;
}

void FabricChannel::look_for_close() {
  if (peer_has_gone_ || !socket_ || !socket_->lock()->stream.status().peer_has_closed) return;
  peer_has_gone_ = true;
  endpoint_.alarm().ignore_socket(*socket_);
  if (!closed_) linger();
}

bool FabricChannel::wind_down() {
  look_for_close();
  progress();
  return !signal_ || closes_at_ != kNever;
}

// Shutting the endpoint ends its other channels too. That is acceptable, since they belong to the
// same lane.
void FabricChannel::quiesce() {
  if (std::ranges::any_of(incoming_, holds_memory, &Incoming::transfer) ||
      std::ranges::any_of(outgoing_, holds_memory, &Outgoing::transfer)) {
    endpoint_.shut();
  }
}

std::optional<std::string> FabricChannel::register_device_memory(Region& region) {
  return endpoint_.admit(region);
}

pollfd FabricChannel::arm(Interest /*interest*/) { return endpoint_.arm(); }

void FabricChannel::disarm(short ready_events) { endpoint_.alarm().disarm(ready_events != 0); }

}  // namespace convoke::fabric
