// How a pair chooses its path.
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
  const bool awaits_note = ipc_.awaits_answer() || !has_settled(loans_);
  return inner_->arm(
      {.reading = (interest.reading && !lacks_room_) || awaits_note, .writing = !ready_.empty()});
}

void DeviceChannel::pump() {
  if (engine_.mode == DeviceEngine::Mode::wide && peer_.transport == CONVOKE_TRANSPORT_SHM) {
    read_notes();
  }
  // In a collective both ends must change paths at once, so there they start again at the next call.
  if (const auto answer = ipc_.take_answer(/*corrects=*/!workspace_.shape.reduces)) {
    send_note({Note::answer, static_cast<uint64_t>(*answer)});
  }
  uint64_t read = 0;
  for (; !last_reads_.empty() && engine_.done(last_reads_.front()); last_reads_.pop_front()) ++read;
  if (read > 0) send_note({Note::returned, read});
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

// It must work both ways, or else a loan's return could wait behind the other way's fragments.
std::optional<bool> DeviceChannel::can_lend() {
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) inner_->peek();
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) return std::nullopt;
  if (peer_.transport != CONVOKE_TRANSPORT_SHM) return false;
  offer_outbox();
  return ipc_.works();
}

void DeviceChannel::offer_outbox() {
  if (ipc_.take_turn_to_offer()) {
    send_note({.kind = Note::offer, .handle = share().on_device->handle});
  }
}

void DeviceChannel::act_on(const Note& note) {
  switch (note.kind) {
    case Note::offer:
      offer_outbox();
      return ipc_.on_offer(workspace_.device, note.handle);
    case Note::answer:
      return ipc_.on_answer(static_cast<IpcHandshake::Answer>(note.value));
    case Note::loan:
    case Note::fragments:
      if (note.header.size > workspace_.wide_tile_bytes()) break;
      return announced_.push_back(note);
    case Note::returned:
      if (note.value > loans_.given - loans_back_) break;
      loans_back_ += note.value;
      for (uint64_t loan = 0; loan < note.value; ++loan) rings().outbox.give_back();
      return send_note({Note::confirmed, note.value});
    case Note::confirmed:
      settled_.taken += note.value;
      return;
  }
  fail_on_bad_note();
}

}  // namespace convoke
