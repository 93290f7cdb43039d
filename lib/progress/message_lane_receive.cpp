// How the message lane reads frames, and brings messages to their receives.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "progress/message_lane.hpp"

namespace convoke {
namespace {

using Frame = MessageFrame;

// RDMA would wait a round trip for each fragment whose receive was not posted ahead.
constexpr size_t kFragmentsAhead = 16;

// How long a small message's accept waits for others, in steps that move something.
constexpr int kStepsToGather = 64;

}  // namespace

void MessageLane::fail_on_bad_frame(int rank) {
  fail(CONVOKE_ERROR_SYSTEM, "a frame from peer {} breaks the protocol", rank);
}

void MessageLane::begin_receive(MessageTask& task) {
  const matching::Envelope envelope{task.peer, task.call.root};
  const ArrivalPtr arrival = unexpected_.take(envelope);
  if (!arrival) return posted_.add(envelope, &task);
  match(arrival, task);
  if (arrival->state == Arrival::State::held) deliver(*arrival, arrival->buffer.data());
}

bool MessageLane::poll(int rank) {
  if (drained_.contains(rank)) return false;
  Channel& channel = *links_.channel(rank);
  // Some channels notice that their peer has closed only when the lane sleeps, and a busy lane
  // never does. So check thoroughly once the peer is known to have left.
  const bool was_closed = channel.closed(departed_.contains(rank) ? Check::thorough : Check::cheap);
  if (read_frame(rank, channel)) return true;
  if (was_closed && channel.closed(Check::cheap)) {
    drained_.insert(rank);
    note_loss(rank);
  }
  return channel.closed(Check::cheap);
}

bool MessageLane::read_frame(int rank, Channel& channel) {
  Peer& peer = peers_[rank];
  if (peer.first_fragment) return read_data(rank, channel);
  const Header* came = channel.peek();
  if (came == nullptr) return false;
  const Header header = *came;
  const auto frame = std::bit_cast<Frame>(header.tag);
  const size_t size = header.size;

  if (frame.kind == Frame::data) {
    begin_data(rank, header);
    read_data(rank, channel);
  } else {
    if (size > Frame::kLargestEager) fail_on_bad_frame(rank);
    const std::byte* payload = links_.receiver(rank).take(header);
    if (payload == nullptr) return false;
    frame.kind == Frame::accept ? send_data(rank, frame.value, frame.on_gpu)
                                : read_message(rank, frame, {payload, size});
    links_.receiver(rank).release();
  }
  peer.credit_spent -= std::min<uint64_t>(peer.credit_spent, frame.credit);
  return true;
}

void MessageLane::read_message(int rank, Frame frame, std::span<const std::byte> payload) {
  Peer& peer = peers_[rank];
  const auto arrival = std::make_shared<Arrival>(Arrival{.source = rank,
                                                         .tag = static_cast<int>(frame.value),
                                                         .dtype = static_cast<uint8_t>(frame.dtype),
                                                         .bytes = payload.size()});
  if (arrival->tag < 0) fail_on_bad_frame(rank);
  if (frame.kind != Frame::eager) arrival->offer = peer.offers_seen++;
  if (frame.kind == Frame::offer) {
    if (payload.size() != sizeof arrival->bytes) fail_on_bad_frame(rank);
    std::memcpy(&arrival->bytes, payload.data(), payload.size());
    arrival->from_gpu = frame.on_gpu;
    return arrive(arrival, std::nullopt);
  }

  arrival->on_credit = frame.kind == Frame::eager;
  arrival->came_in_offer = frame.kind == Frame::filled_offer;
  const bool is_allowed =
      arrival->on_credit ? peer.buffered_cost + Frame::cost_of(payload.size()) <= 2 * Frame::kCredit
                         : arrival->came_in_offer && payload.size() <= Frame::kLargestInOffer;
  if (!is_allowed) fail_on_bad_frame(rank);
  links_.traffic(rank).bytes_received.add(payload.size());
  arrival->state = Arrival::State::held;
  arrive(arrival, payload.data());
}

// The headers of the later fragments follow from that of the first.
void MessageLane::begin_data(int rank, Header header) {
  Peer& peer = peers_[rank];
  if (peer.flowing.empty()) fail_on_bad_frame(rank);
  const uint64_t bytes = peer.flowing.front()->bytes;
  if (header.size > bytes || (header.size == 0 && bytes > 0)) fail_on_bad_frame(rank);
  peer.first_fragment = header;
  // A GPU's channel may put frames of its own between fragments.
  peer.fragments_ahead = device_ ? 1 : kFragmentsAhead;
}

bool MessageLane::read_data(int rank, Channel& channel) try {
  Peer& peer = peers_[rank];
  Arrival& arrival = *peer.flowing.front();
  std::byte* destination = arrival.buffered ? arrival.buffer.data() : arrival.receive->data;
  const Header first = peer.first_fragment.value_or(Header());
  const auto later_tag = std::bit_cast<uint64_t>(Frame{.kind = Frame::data});

  std::array<Receive, kFragmentsAhead> fragments;
  size_t posted = 0;
  uint64_t offset = arrival.bytes_come;
  do {
    const uint64_t size = std::min(first.size, arrival.bytes - offset);
    fragments[posted++] = {{offset == 0 ? first.tag : later_tag, size}, destination + offset};
    offset += size;
  } while (offset < arrival.bytes && posted < peer.fragments_ahead);
  const size_t complete = channel.receive({fragments.data(), posted});
  if (complete == 0) return false;

  const uint64_t size = std::min(complete * first.size, arrival.bytes - arrival.bytes_come);
  links_.traffic(rank).bytes_received.add(size);
  arrival.bytes_come += size;
  if (arrival.bytes_come == arrival.bytes) {
    arrival.state = Arrival::State::held;
    if (arrival.receive != nullptr) deliver(arrival, destination);
    peer.first_fragment.reset();
    peer.flowing.pop_front();
  }
  return true;
} catch (const UnexpectedHeader&) {
  fail_on_bad_frame(rank);
}

// `payload` is that of a message that came whole, and lasts only for this call.
void MessageLane::arrive(const ArrivalPtr& arrival, std::optional<const std::byte*> payload) {
  const matching::Envelope envelope{arrival->source, arrival->tag};
  if (MessageTask* receive = posted_.take(envelope)) {
    match(arrival, *receive);
    if (payload) deliver(*arrival, *payload);
    return;
  }

  unexpected_.add(envelope, arrival);
  if (payload) arrival->buffer.assign(*payload, *payload + arrival->bytes);
  // A small message is offered only when its sender believes that it has no credit. There may be
  // room by now, and then the message is accepted into a buffer.
  uint64_t& buffered_cost = peers_[arrival->source].buffered_cost;
  const bool has_room = arrival->bytes <= Frame::kLargestEager &&
                        buffered_cost + Frame::cost_of(arrival->bytes) <= Frame::kCredit;
  if (!arrival->on_credit && !has_room) return;
  buffered_cost += Frame::cost_of(arrival->bytes);
  arrival->buffered = true;
  if (arrival->came_in_offer) send_accept(*arrival);
  if (payload) return;
  arrival->buffer.resize(arrival->bytes);
  accept(arrival);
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
  if (receive.peer == CONVOKE_ANY_SOURCE) {
    --begun_with_[std::exchange(receive.peer, arrival->source)];
    depend_on(receive.peer);
  }
  arrival->receive = &receive;
  if (arrival->state == Arrival::State::offered) accept(arrival);
  if (arrival->came_in_offer && !arrival->accepted) send_accept(*arrival);
}

// Brings an offer's data to its receive, or else to its buffer.
void MessageLane::accept(const ArrivalPtr& arrival) {
  MessageTask* send = arrival->local_send;
  if (send == nullptr) {
    arrival->state = Arrival::State::flowing;
    peers_[arrival->source].flowing.push_back(arrival);
    return send_accept(*arrival);
  }
  if (arrival->buffered) {
    copy(arrival->buffer.data(), send->data, send->bytes);
    arrival->state = Arrival::State::held;
  } else {
    deliver(*arrival, send->data);
  }
  end(*send);
}

void MessageLane::send_accept(Arrival& arrival) {
  arrival.accepted = true;
  // The accept may wait to be batched with others only if a receive is pending, since some thread
  // is then sure to take another step.
  const bool may_wait = arrival.receive != nullptr && arrival.bytes <= Frame::kLargestEager;
  if (!may_wait || links_.backlog().empty()) steps_before_flush_ = may_wait ? kStepsToGather : 0;
  const bool wide = arrival.from_gpu && arrival.receive != nullptr && arrival.receive->is_on_gpu();
  send_frame(arrival.source, {.kind = Frame::accept, .on_gpu = wide, .value = arrival.offer},
             nullptr, 0);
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
  if (arrival.buffered) peer.buffered_cost -= Frame::cost_of(arrival.bytes);
  if (arrival.on_credit) {
    peer.credit_owed = std::min(peer.credit_owed + Frame::cost_of(arrival.bytes), Frame::kCredit);
  }
  // The sender needs the accept, even if this process ends as soon as its receive has.
  arrival.came_in_offer ? end_when_sent(receive) : end(receive);
}

}  // namespace convoke
