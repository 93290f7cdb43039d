// How a pair chooses its path.
#include "executor/device/channel.hpp"

namespace convoke {
namespace {

// The driver may not answer until a stream that waits for this very call has been released.
constexpr Duration kLongestMapping = std::chrono::seconds(2);

}  // namespace

DeviceChannel::DeviceChannel(std::unique_ptr<Channel> inner, Common& common, Peer peer)
    : inner_(std::move(inner)),
      common_(common),
      engine_(common.engine),
      workspace_(engine_.workspace()),
      peer_(peer),
      share_(workspace_.share_of(peer.rank)),
      staged_out_(share_.staged_out, engine_),
      staged_in_(share_.staged_in, engine_),
      outbox_(share_.outbox, engine_),
      inbox_(share_.inbox, engine_) {
  inner_receiver_.attach(inner_.get(), common.buffers);
}

void DeviceChannel::quiesce() {
  inner_->quiesce();
  inner_receiver_.clear();
  outgoing_.clear();
}

pollfd DeviceChannel::arm(Interest interest) {
  const bool awaits_note = (said_hello_ && !peer_verdict_) || !has_settled(loans_);
  return inner_->arm(
      {.reading = (interest.reading && !lacks_room_) || awaits_note, .writing = !ready_.empty()});
}

void DeviceChannel::pump() {
  if (engine_.mode == DeviceEngine::Mode::wide && peer_.transport == CONVOKE_TRANSPORT_SHM) {
    read_notes();
  }
  if (verdict_due_) give_verdict();
  uint64_t read = 0;
  for (; !last_reads_.empty() && engine_.done(last_reads_.front()); last_reads_.pop_front()) ++read;
  if (read > 0) send_note({Note::returned, read});
  push();
}

std::optional<bool> DeviceChannel::can_go_direct(size_t size) {
  if (size < kSmallestDirectMessage) return false;
  if (!direct_obstacle_) {
    const cuda::DeviceFacts& facts = workspace_.gpu.facts;
    if (!workspace_.shape.for_nics) {
      direct_obstacle_ = "this rank has no RDMA transport";
    } else if (!facts.has_rdma && !facts.has_dma_buf) {
      direct_obstacle_ = "the GPU has no GPUDirect RDMA";
    } else {
      direct_obstacle_ = inner_->register_device_memory(*workspace_.device_memory().region);
    }
  }
  return direct_obstacle_ ? std::optional(direct_obstacle_->empty()) : std::nullopt;
}

// It must work both ways, or else a loan's return could wait behind the other way's fragments.
std::optional<bool> DeviceChannel::can_lend() {
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) inner_->peek();
  if (peer_.transport == CONVOKE_TRANSPORT_NONE) return std::nullopt;
  if (peer_.transport != CONVOKE_TRANSPORT_SHM) return false;
  say_hello();
  if (!own_verdict_ || !peer_verdict_) return std::nullopt;
  return own_verdict_ == cuda::kSuccess && peer_verdict_ == cuda::kSuccess;
}

void DeviceChannel::say_hello() {
  if (std::exchange(said_hello_, true)) return;
  send_note({.kind = Note::hello, .card = WorkspaceCard::of(workspace_)});
}

void DeviceChannel::give_verdict() {
  std::optional<cuda::Result> outcome = peer_memory_ ? peer_memory_->outcome() : std::nullopt;
  if (!outcome && Clock::now() < verdict_due_) return;
  own_verdict_ = outcome.value_or(cuda::kNotReady);
  verdict_due_.reset();
  send_note({Note::verdict, static_cast<uint64_t>(*own_verdict_)});
}

void DeviceChannel::reconsider_ipc() {
  if (own_verdict_ != cuda::kNotReady && peer_verdict_ != cuda::kNotReady) return;
  said_hello_ = false;
  own_verdict_ = peer_verdict_ = std::nullopt;
}

void DeviceChannel::act_on(const Note& note) {
  switch (note.kind) {
    case Note::hello:
      say_hello();
      if (!peer_memory_) peer_memory_.emplace(workspace_.gpu, note.card);
      verdict_due_ = from_now(kLongestMapping);
      return;
    case Note::verdict:
      peer_verdict_ = static_cast<cuda::Result>(note.value);
      return;
    case Note::loan:
    case Note::fragments:
      if (note.header.size > workspace_.wide_tile_bytes()) break;
      return announced_.push_back(note);
    case Note::returned:
      if (note.value > loans_.given - loans_back_) break;
      loans_back_ += note.value;
      for (uint64_t loan = 0; loan < note.value; ++loan) outbox_.give_back();
      return send_note({Note::confirmed, note.value});
    case Note::confirmed:
      settled_.taken += note.value;
      return;
  }
  fail_on_bad_note();
}

}  // namespace convoke
