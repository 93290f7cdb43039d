#include "progress/message_lane.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace convoke {
namespace {

constexpr size_t kFragmentBytes = size_t{256} * 1024;
// libfabric makes a round trip for each fragment, and can place one of any size.
constexpr size_t kFabricFragmentBytes = size_t{1} << 20;
constexpr size_t kLargestEager = size_t{64} * 1024;
constexpr uint64_t kCredit = uint64_t{1} << 20;  // for each pair

// What holding a message costs its receiver, bookkeeping included.
uint64_t cost_of(uint64_t bytes) { return bytes + 128; }

bool wants(const MessageTask& receive, int source, int tag) {
  return (receive.peer == CONVOKE_ANY_SOURCE || receive.peer == source) &&
         (receive.call.root == CONVOKE_ANY_TAG || receive.call.root == tag);
}

[[noreturn]] void fail_on_bad_frame(int rank) {
  fail(CONVOKE_ERROR_SYSTEM, "a frame from peer {} breaks the protocol", rank);
}

}  // namespace

// A message's 64-bit tag, in this lane.
struct MessageLane::Frame {
  enum Kind : uint32_t {
    eager,   // value: the tag; payload: the data
    offer,   // value: the tag; payload: the data's size, in 64 bits
    accept,  // value: which offer, counting from 0
    data,    // payload: the next fragment of the oldest accepted offer
  };

  Kind kind : 2;
  uint32_t dtype : 5;
  uint32_t on_gpu : 1;  // if an offer and its accept both say so, the fragments are wide
  uint32_t credit : 24;
  uint32_t value;
};

MessageLane::MessageLane(const LaneSetup& setup)
    : Lane(setup, LaneId::messages, kFragmentBytes,
           setup.offers_rdma ? kFabricFragmentBytes : kFragmentBytes) {}

void MessageLane::admit(Task& task) {
  (task.call.operation == Operation::send ? sends_made_ : receives_made_).add(1);
  admitted_.push_back(&static_cast<MessageTask&>(task));
}

bool MessageLane::advance() {
  bool moved = !admitted_.empty() && begin_admitted();
  // A send that can end now does not wait for every channel to be polled.
  if (finish_sends()) return true;
  for (const int rank : links_.attached()) moved = poll(rank) || moved;
  moved = finish_sends() || moved;
  if (device_) moved = advance_gpu() || moved;
  return (std::exchange(losses_unchecked_, false) && halt_if_peer_has_gone()) || moved;
}

bool MessageLane::begin_admitted() {
  const size_t waiting = admitted_.size();
  for (; !admitted_.empty() && admitted_.front()->may_begin(); admitted_.pop_front()) {
    begin(*admitted_.front());
  }
  return (admitted_.size() > 1 && begin_out_of_turn()) || admitted_.size() < waiting;
}

void MessageLane::begin(MessageTask& task) {
  task.begun = true;
  if (!departed_.empty() || !drained_.empty()) losses_unchecked_ = true;
  if (task.peer != CONVOKE_ANY_SOURCE && task.peer != setup_.rank) links_.need(task.peer);
  task.call.operation == Operation::send ? begin_send(task) : begin_receive(task);
}

void MessageLane::end(MessageTask& task) { task.is_on_gpu() ? end_after_gpu(task) : finish(task); }

bool MessageLane::poll(int rank) {
  if (drained_.contains(rank)) return false;
  Channel& channel = *links_.channel(rank);
  // A lane that other peers keep busy never sleeps, which is how some channels learn of their end.
  const bool was_closed = channel.closed(departed_.contains(rank) ? Check::thorough : Check::cheap);
  if (read_frame(rank, channel)) return true;
  if (was_closed && channel.closed(Check::cheap)) {
    drained_.insert(rank);
    losses_unchecked_ = true;
  }
  return channel.closed(Check::cheap);
}

void MessageLane::begin_send(MessageTask& task) {
  const uint8_t dtype = task.call.dtype;
  if (task.peer == setup_.rank) {
    return arrive(std::make_shared<Arrival>(Arrival{.source = task.peer,
                                                    .tag = task.call.root,
                                                    .dtype = dtype,
                                                    .bytes = task.bytes,
                                                    .local_send = &task}),
                  nullptr);
  }

  Peer& peer = peers_[task.peer];
  Frame frame{.dtype = dtype, .value = static_cast<uint32_t>(task.call.root)};
  if (task.bytes <= kLargestEager && peer.credit_spent + cost_of(task.bytes) <= kCredit) {
    peer.credit_spent += cost_of(task.bytes);
    frame.kind = Frame::eager;
    peer.sending.emplace_back(send_frame(task.peer, frame, task.data, task.bytes), &task);
  } else {
    peer.offered[peer.offers_made++] = &task;
    frame.kind = Frame::offer;
    frame.on_gpu = task.is_on_gpu();
    send_frame(task.peer, frame, &task.bytes, sizeof task.bytes);
  }
}

void MessageLane::begin_receive(MessageTask& task) {
  const auto found = std::find_if(
      unmatched_arrivals_.begin(), unmatched_arrivals_.end(),
      [&](const ArrivalPtr& arrival) { return wants(task, arrival->source, arrival->tag); });
  if (found == unmatched_arrivals_.end()) return unmatched_receives_.push_back(&task);

  const ArrivalPtr arrival = std::move(*found);
  unmatched_arrivals_.erase(found);
  match(arrival, task);
  if (arrival->state == Arrival::State::held) deliver(*arrival, arrival->buffer.data());
}

uint64_t MessageLane::send_frame(int rank, Frame frame, const void* data, size_t size) {
  frame.credit = std::exchange(peers_[rank].credit_owed, 0);
  if (frame.kind != Frame::offer) links_.traffic(rank).bytes_sent.add(size);
  return links_.send({&rank, 1}, {std::bit_cast<uint64_t>(frame), size},
                     static_cast<const std::byte*>(data));
}

size_t MessageLane::fragment_bytes(const MessageTask& send, bool to_gpu) const {
  if (send.is_on_gpu()) return to_gpu ? wide_fragment_bytes() : kFragmentBytes;
  const bool over_fabric = links_.traffic(send.peer).transport == CONVOKE_TRANSPORT_FABRIC;
  return over_fabric ? kFabricFragmentBytes : kFragmentBytes;
}

void MessageLane::send_data(int rank, uint32_t offer, bool to_gpu) {
  Peer& peer = peers_[rank];
  const auto accepted = peer.offered.extract(offer);
  if (accepted.empty()) fail_on_bad_frame(rank);
  MessageTask& task = *accepted.mapped();
  const size_t fragment = fragment_bytes(task, to_gpu);
  uint64_t offset = 0;
  do {
    const size_t size = std::min<uint64_t>(fragment, task.bytes - offset);
    send_frame(rank, {.kind = Frame::data}, task.data + offset, size);
    offset += size;
  } while (offset < task.bytes);
  peer.sending.emplace_back(links_.last_serial(), &task);
}

bool MessageLane::finish_sends() {
  if (!links_.flush()) return false;
  for (auto& [rank, peer] : peers_) {
    for (; !peer.sending.empty() && links_.has_sent(rank, peer.sending.front().first);
         peer.sending.pop_front()) {
      end(*peer.sending.front().second);
    }
  }
  return true;
}

bool MessageLane::read_frame(int rank, Channel& channel) {
  const Header* came = channel.peek();
  if (came == nullptr) return false;
  const Header header = *came;
  const auto frame = std::bit_cast<Frame>(header.tag);
  const size_t size = header.size;
  Peer& peer = peers_[rank];

  if (frame.kind == Frame::data) {
    if (!read_data(rank, channel, header)) return false;
  } else {
    if (size > kLargestEager) fail_on_bad_frame(rank);
    const std::byte* payload = links_.receiver(rank).take(header);
    if (payload == nullptr) return false;
    Arrival arrival{.source = rank,
                    .tag = static_cast<int>(frame.value),
                    .dtype = static_cast<uint8_t>(frame.dtype),
                    .bytes = size};
    if (frame.kind == Frame::accept) {
      send_data(rank, frame.value, frame.on_gpu);
    } else if (frame.kind == Frame::eager) {
      if (peer.buffered_cost + cost_of(size) > 2 * kCredit) fail_on_bad_frame(rank);
      links_.traffic(rank).bytes_received.add(size);
      arrival.state = Arrival::State::held;
      arrival.on_credit = true;
      arrive(std::make_shared<Arrival>(std::move(arrival)), payload);
    } else {
      if (size != sizeof arrival.bytes) fail_on_bad_frame(rank);
      std::memcpy(&arrival.bytes, payload, size);
      arrival.from_gpu = frame.on_gpu;
      arrival.offer = peer.offers_seen++;
      arrive(std::make_shared<Arrival>(std::move(arrival)), nullptr);
    }
    links_.receiver(rank).release();
  }
  peer.credit_spent -= std::min<uint64_t>(peer.credit_spent, frame.credit);
  return true;
}

bool MessageLane::read_data(int rank, Channel& channel, Header header) {
  const size_t size = header.size;
  std::deque<ArrivalPtr>& flowing = peers_[rank].flowing;
  if (flowing.empty()) fail_on_bad_frame(rank);
  Arrival& arrival = *flowing.front();
  if (size > arrival.bytes - arrival.bytes_come) fail_on_bad_frame(rank);
  std::byte* destination = arrival.buffered ? arrival.buffer.data() : arrival.receive->data;
  const Receive fragment{header, destination + arrival.bytes_come};
  if (channel.receive({&fragment, 1}) == 0) return false;

  links_.traffic(rank).bytes_received.add(size);
  arrival.bytes_come += size;
  if (arrival.bytes_come == arrival.bytes) {
    arrival.state = Arrival::State::held;
    if (arrival.receive != nullptr) deliver(arrival, destination);
    flowing.pop_front();
  }
  return true;
}

// `data` is the payload of an eager message, which lasts only for this call.
void MessageLane::arrive(const ArrivalPtr& arrival, const std::byte* data) {
  const bool eager = arrival->on_credit;
  const auto found = std::find_if(
      unmatched_receives_.begin(), unmatched_receives_.end(),
      [&](const MessageTask* receive) { return wants(*receive, arrival->source, arrival->tag); });
  if (found != unmatched_receives_.end()) {
    MessageTask& receive = **found;
    unmatched_receives_.erase(found);
    match(arrival, receive);
    if (eager) deliver(*arrival, data);
    return;
  }

  unmatched_arrivals_.push_back(arrival);
  // A small offer means that the sender has run out of credit, of which it may not have heard.
  uint64_t& buffered_cost = peers_[arrival->source].buffered_cost;
  const bool has_room =
      arrival->bytes <= kLargestEager && buffered_cost + cost_of(arrival->bytes) <= kCredit;
  if (!eager && !has_room) return;
  buffered_cost += cost_of(arrival->bytes);
  arrival->buffered = true;
  arrival->buffer.resize(arrival->bytes);
  eager ? void(std::copy_n(data, arrival->bytes, arrival->buffer.data())) : accept(arrival);
}

void MessageLane::match(const ArrivalPtr& arrival, MessageTask& receive) {
  if (arrival->dtype != receive.call.dtype || arrival->bytes > receive.bytes) {
    const Call send{.count = arrival->bytes / std::max<size_t>(type_info(arrival->dtype).size, 1),
                    .root = arrival->tag,
                    .operation = Operation::send,
                    .dtype = arrival->dtype};
    throw Error(
        CONVOKE_ERROR_MISMATCH,
        text("{} made {}, which does not fit the {} of rank {}", setup_.owner.name(arrival->source),
             describe(send), describe(receive.call), setup_.rank),
        {arrival->source});
  }
  receive.peer = arrival->source;
  arrival->receive = &receive;
  if (arrival->state == Arrival::State::offered) accept(arrival);
}

// Brings an offer's data to its receive, or else to its buffer.
void MessageLane::accept(const ArrivalPtr& arrival) {
  MessageTask* send = arrival->local_send;
  if (send == nullptr) {
    arrival->state = Arrival::State::flowing;
    peers_[arrival->source].flowing.push_back(arrival);
    const bool wide = arrival->from_gpu && !arrival->buffered && arrival->receive->is_on_gpu();
    send_frame(arrival->source, {.kind = Frame::accept, .on_gpu = wide, .value = arrival->offer},
               nullptr, 0);
    return;
  }
  if (arrival->buffered) {
    copy(arrival->buffer.data(), send->data, send->bytes);
    arrival->state = Arrival::State::held;
  } else {
    deliver(*arrival, send->data);
  }
  end(*send);
}

void MessageLane::deliver(Arrival& arrival, const std::byte* data) {
  MessageTask& receive = *arrival.receive;
  copy(receive.data, data, arrival.bytes);
  if (receive.envelope != nullptr) {
    receive.envelope->source = arrival.source;
    receive.envelope->tag = arrival.tag;
    receive.envelope->count = arrival.bytes / type_info(arrival.dtype).size;
  }
  Peer& peer = peers_[arrival.source];
  if (arrival.buffered) peer.buffered_cost -= cost_of(arrival.bytes);
  if (arrival.on_credit)
    peer.credit_owed = std::min(peer.credit_owed + cost_of(arrival.bytes), kCredit);
  end(receive);
}

void MessageLane::on_departure(Departed departed) {
  departed_[departed.rank] = departed.orderly;
  losses_unchecked_ = true;
}

// Without a connection, nothing that the rank sent can still be on its way.
bool MessageLane::has_gone(int rank) const {
  return links_.channel(rank) != nullptr ? drained_.contains(rank) : departed_.contains(rank);
}

// A receive from any source needs a rank that died, which may have been the sender. It needs those
// that left in good order only when no other remains.
std::optional<int> MessageLane::missing_rank(const MessageTask& task) const {
  if (!needs_peer(task)) return std::nullopt;
  if (task.peer != CONVOKE_ANY_SOURCE)
    return has_gone(task.peer) ? std::optional(task.peer) : std::nullopt;
  int gone = 0;
  for (const auto& [rank, orderly] : departed_) {
    if (has_gone(rank) && (!orderly || ++gone == setup_.size - 1)) return rank;
  }
  return std::nullopt;
}

bool MessageLane::halt_if_peer_has_gone() {
  for (const Task* task = tasks_.front(); task != nullptr; task = task->next) {
    if (const std::optional<int> rank = missing_rank(static_cast<const MessageTask&>(*task))) {
      halt({Symptom::Kind::closed, task->call, {*rank}});
      return true;
    }
  }
  return false;
}

void MessageLane::list_waits(const Task& task, std::vector<int>& ranks) const {
  const auto& message = static_cast<const MessageTask&>(task);
  if (message.peer != CONVOKE_ANY_SOURCE && needs_peer(message)) ranks.push_back(message.peer);
}

void MessageLane::list_senders(std::vector<int>& peers) const {
  peers.assign(links_.attached().begin(), links_.attached().end());
}

}  // namespace convoke
