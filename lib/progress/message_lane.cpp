// How a call moves through the message lane, and how messages are sent.
#include "progress/message_lane.hpp"

#include <algorithm>
#include <bit>

namespace convoke {

using Frame = MessageFrame;

MessageLane::MessageLane(const LaneSetup& setup)
    : Lane(setup, LaneId::messages, Frame::kFragmentBytes,
           setup.offers_rdma ? Frame::kFabricFragmentBytes : Frame::kFragmentBytes) {}

void MessageLane::admit(Task& task) {
  if (setup_.trace) task.began = Clock::now();
  (task.call.operation == Operation::send ? sends_made_ : receives_made_).add(1);
  admitted_.push_back(&static_cast<MessageTask&>(task));
}

bool MessageLane::advance() {
  bool moved = !admitted_.empty();
  if (moved) begin_admitted();
  if (!held_up_sends_.empty() || !held_up_receives_.empty()) moved = begin_held_up() || moved;
  // A send that can end now does not wait for every channel to be polled.
  if (steps_before_flush_ == 0 && finish_sends()) return true;
  for (const int rank : links_.attached()) moved = poll(rank) || moved;
  steps_before_flush_ = moved ? std::max(steps_before_flush_ - 1, 0) : 0;
  if (steps_before_flush_ == 0) moved = finish_sends() || moved;
  if (device_) moved = advance_gpu() || moved;
  return (!to_check_.empty() && halt_if_peer_has_gone()) || moved;
}

void MessageLane::begin_admitted() {
  for (; !admitted_.empty(); admitted_.pop_front()) {
    MessageTask& task = *admitted_.front();
    const bool none_held_up = (task.is_send() ? held_up_sends_ : held_up_receives_).empty();
    none_held_up&& task.may_begin() ? begin(task) : hold_up(task);
  }
}

void MessageLane::begin(MessageTask& task) {
  task.begun = true;
  depend_on(task.peer);
  if (task.peer != CONVOKE_ANY_SOURCE && task.peer != setup_.rank) links_.need(task.peer);
  task.is_send() ? begin_send(task) : begin_receive(task);
}

void MessageLane::end(MessageTask& task) { task.is_on_gpu() ? end_after_gpu(task) : retire(task); }

void MessageLane::retire(MessageTask& task) {
  --begun_with_[task.peer];
  finish(task);
}

void MessageLane::begin_send(MessageTask& task) {
  const uint8_t dtype = task.call.dtype;
  if (task.peer == setup_.rank) {
    return arrive(std::make_shared<Arrival>(Arrival{.source = task.peer,
                                                    .tag = task.call.root,
                                                    .dtype = dtype,
                                                    .bytes = task.bytes,
                                                    .local_send = &task}),
                  std::nullopt);
  }

  Peer& peer = peers_[task.peer];
  Frame frame{.dtype = dtype, .value = static_cast<uint32_t>(task.call.root)};
  if (task.bytes <= Frame::kLargestEager &&
      peer.credit_spent + Frame::cost_of(task.bytes) <= Frame::kCredit) {
    peer.credit_spent += Frame::cost_of(task.bytes);
    frame.kind = Frame::eager;
    send_frame(task.peer, frame, task.data, task.bytes);
    return end_when_sent(task);
  }
  peer.offered[peer.offers_made++] = &task;
  task.sent_in_offer = task.bytes <= Frame::kLargestInOffer;
  if (task.sent_in_offer) {
    frame.kind = Frame::filled_offer;
    send_frame(task.peer, frame, task.data, task.bytes);
  } else {
    frame.kind = Frame::offer;
    frame.on_gpu = task.is_on_gpu();
    send_frame(task.peer, frame, &task.bytes, sizeof task.bytes);
  }
}

void MessageLane::send_frame(int rank, Frame frame, const void* data, size_t size) {
  if (frame.kind != Frame::accept) steps_before_flush_ = 0;
  frame.credit = std::exchange(peers_[rank].credit_owed, 0);
  if (frame.kind != Frame::offer) links_.traffic(rank).bytes_sent.add(size);
  links_.send({&rank, 1}, {std::bit_cast<uint64_t>(frame), size},
              static_cast<const std::byte*>(data));
}

size_t MessageLane::fragment_bytes(const MessageTask& send, bool to_gpu) const {
  if (send.is_on_gpu()) return to_gpu ? wide_fragment_bytes() : Frame::kFragmentBytes;
  const bool over_fabric = links_.traffic(send.peer).transport == CONVOKE_TRANSPORT_FABRIC;
  return over_fabric ? Frame::kFabricFragmentBytes : Frame::kFragmentBytes;
}

void MessageLane::send_data(int rank, uint32_t offer, bool to_gpu) {
  Peer& peer = peers_[rank];
  MessageTask* const* accepted = peer.offered.find(offer);
  if (accepted == nullptr) fail_on_bad_frame(rank);
  MessageTask& task = **accepted;
  peer.offered.erase(offer);
  if (task.sent_in_offer) return end_when_sent(task);
  const size_t fragment = fragment_bytes(task, to_gpu);
  uint64_t offset = 0;
  do {
    const size_t size = std::min<uint64_t>(fragment, task.bytes - offset);
    send_frame(rank, {.kind = Frame::data}, task.data + offset, size);
    offset += size;
  } while (offset < task.bytes);
  end_when_sent(task);
}

// Ends the task once all that is now queued for its peer has been sent.
void MessageLane::end_when_sent(MessageTask& task) {
  if (links_.has_sent(task.peer, links_.last_serial())) return end(task);
  auto& sending = peers_[task.peer].sending;
  if (sending.empty()) sending_to_.push_back(task.peer);
  sending.emplace_back(links_.last_serial(), &task);
}

bool MessageLane::finish_sends() {
  if (!links_.flush()) return false;
  std::erase_if(sending_to_, [this](int rank) {
    auto& sending = peers_[rank].sending;
    for (; !sending.empty() && links_.has_sent(rank, sending.front().first); sending.pop_front()) {
      end(*sending.front().second);
    }
    return sending.empty();
  });
  return true;
}

void MessageLane::list_waits(const Task& task, std::vector<int>& ranks) const {
  const auto& message = static_cast<const MessageTask&>(task);
  if (message.peer != CONVOKE_ANY_SOURCE && needs_peer(message)) ranks.push_back(message.peer);
}

void MessageLane::list_senders(std::vector<int>& peers) const {
  peers.assign(links_.attached().begin(), links_.attached().end());
}

}  // namespace convoke
