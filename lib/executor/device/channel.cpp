// How a pair of ranks chooses between IPC, GPUDirect RDMA and staging, and handles control
// messages.
#include "executor/device/channel.hpp"

namespace convoke {

DeviceChannel::DeviceChannel(std::unique_ptr<Channel> inner, Common& common, Peer peer)
    : inner_(std::move(inner)),
      common_(common),
      engine_(common.engine),
      workspace_(engine_.workspace()),
      peer_(peer) {
  inner_receiver_.attach(inner_.get(), common.buffers);
}

DeviceChannel::Rings& DeviceChannel::rings() {
  if (!rings_) {
    rings_.emplace(Rings{{share().staged_out, engine_},
                         {share().staged_in, engine_},
                         {share().outbox, engine_},
                         {share().inbox, engine_}});
    engine_.add(share().on_device->bytes);
  }
  return *rings_;
}

void DeviceChannel::quiesce() {
  inner_->quiesce();
  inner_receiver_.clear();
  outgoing_.clear();
}

pollfd DeviceChannel::arm(Interest interest) {
  const bool awaits_control = ipc_.awaits_answer() || !has_settled(reads_);
  return inner_->arm({.reading = (interest.reading && !lacks_room_) || awaits_control,
                      .writing = !ready_.empty()});
}

void DeviceChannel::pump() {
  if (engine_.mode == DeviceEngine::Mode::wide && peer_.transport == CONVOKE_TRANSPORT_SHM) {
    read_control_messages();
  }
  // In a collective both ranks must change paths together, so a late mapping is not reported when
  // it finishes. They repeat the handshake at the next call instead.
  if (const auto answer = ipc_.take_answer(/*corrects=*/!workspace_.shape.reduces)) {
    send_control({ControlMessage::answer, static_cast<uint64_t>(*answer)});
  }
  uint64_t read = 0;
  for (; !last_reads_.empty() && engine_.done(last_reads_.front()); last_reads_.pop_front()) ++read;
  if (read > 0) send_control({ControlMessage::read_done, read});
  push();
}

std::optional<bool> DeviceChannel::can_go_direct(size_t size) {
  if (size < kSmallestDirectMessage) return false;
  if (!direct_obstacle_) {
    if (!workspace_.shape.for_nics) {
      direct_obstacle_ = "this rank has no RDMA transport";
    } else if (!workspace_.device.facts.has_rdma) {
      direct_obstacle_ = "the GPU has no GPUDirect RDMA";
    } else {
      direct_obstacle_ = inner_->register_device_memory(*share().on_device->region);
    }
  }
  return direct_obstacle_ ? std::optional(direct_obstacle_->empty()) : std::nullopt;
}

// IPC is used only if it works in both directions. Otherwise the report that a read is done could
// be stuck behind fragments that travel the same way.
std::optional<bool> DeviceChannel::can_use_ipc() {
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) inner_->peek();
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) return std::nullopt;
  if (peer_.transport != CONVOKE_TRANSPORT_SHM) return false;
  offer_outbox();
  return ipc_.works();
}

void DeviceChannel::offer_outbox() {
  if (ipc_.take_turn_to_offer()) {
    send_control({.kind = ControlMessage::offer, .handle = share().on_device->handle});
  }
}

void DeviceChannel::act_on(const ControlMessage& control) {
  switch (control.kind) {
    case ControlMessage::offer:
      offer_outbox();
      return ipc_.on_offer(workspace_.device, control.handle);
    case ControlMessage::answer:
      return ipc_.on_answer(static_cast<IpcHandshake::Answer>(control.value));
    case ControlMessage::in_outbox:
    case ControlMessage::fragments:
      if (control.header.size > workspace_.wide_tile_bytes()) break;
      return announced_.push_back(control);
    case ControlMessage::read_done:
      if (control.value > reads_.by_peer - reads_done_by_peer_) break;
      reads_done_by_peer_ += control.value;
      for (uint64_t i = 0; i < control.value; ++i) rings().outbox.give_back();
      return send_control({ControlMessage::confirmed, control.value});
    case ControlMessage::confirmed:
      settled_.by_this_rank += control.value;
      return;
  }
  fail_on_bad_message();
}

}  // namespace convoke
