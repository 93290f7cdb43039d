// How one piece of an action runs.
#include "executor/executor.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "executor/device/engine.hpp"

namespace convoke {

using Verb = Step::Verb;

void Executor::start(const Plan& plan, const Binding& binding, const Reduction& reduction,
                     uint64_t signature, const DeviceRun& device) {
  engine_ = device.engine;
  if (device.scratch.data == nullptr) return start(plan, binding, reduction, signature);
  bind(plan, binding, device.scratch);
  restart(reduction, signature);
}

[[gnu::noinline]] void Executor::bind(const Plan& plan, const Binding& binding,
                                      const DeviceScratch& device) {
  if (device.data == nullptr && program_->try_to_move(plan, binding, scratch_)) return;
  if (operands_.size() < plan.most_sources) operands_.resize(plan.most_sources);
  for (const int peer : plan.peers) links_.need(peer);
  program_->bind(plan, binding, scratch_, device);
}

[[gnu::flatten]] bool Executor::advance() {
  moved_ = links_.flush();
  if (!done_) done_ = program_->is_short() ? run_short() : run_pipeline();
  return moved_;
}

// A short call has no pipeline to keep in step, and runs in one go.
bool Executor::run_short() {
  for (const Action& action : program_->actions().subspan(at_.action)) {
    if (!run(action, {0, action.bytes, action.target.place.first})) return false;
    moved_ = true;
    ++at_.action;
  }
  at_.action = 0;
  return true;
}

[[gnu::flatten]] bool Executor::run(const Action& action, const Piece& piece) {
  if (action.verb == Verb::send) {
    send(action, piece);
    return true;
  }

  if (waiting_ == Waiting::not_yet) begin(action, piece);
  if (waiting_ == Waiting::for_in_place) [[unlikely]] {
    if (take_in_place_ack(action, piece)) return true;
    if (waiting_ == Waiting::for_in_place) return false;
  }
  if (!take_messages(action, piece)) return false;
  const bool is_placed =
      action.verb == Verb::copy && action.sources[0].is_message() && operands_[0] == piece.target;
  if (!is_placed) {
    if (!may_write(action, piece.tile)) return false;
    compute(action, piece);
  }
  for (const Source& source : action.sources) {
    if (source.is_message()) links_.receiver(source.peer).release();
  }
  waiting_ = Waiting::not_yet;
  return true;
}

void Executor::send(const Action& action, const Piece& piece) {
  const Message message{.header = header_of(action, piece),
                        .data = piece.is_scattered ? pack(action, piece) : piece.target,
                        .serial = serial_before_call_ + program_->serial_of(action, piece),
                        .zero_copy = action.zero_copy == ZeroCopy::none
                                         ? ZeroCopy::none
                                         : zero_copy_of(action, piece),
                        .has_few_receivers = action.has_few_receivers};
  if (!in_place_peers_.empty()) [[unlikely]] {
    send_in_place_acks(message);
  } else if (action.flushes) {
    links_.send_now(action.peers, message);
  } else {
    links_.send(action.peers, message);
  }
  for (const int peer : action.peers)
    links_.traffic(peer).bytes_sent.add(piece.bytes & traffic_mask_);
}

void Executor::begin(const Action& action, const Piece& piece) {
  const void** operand = operands_.data();
  for (const Source& source : action.sources) {
    *operand++ = source.is_message() || piece.is_joined ? nullptr : source.place.tile(piece.tile);
  }
  waiting_ = action.awaits_in_place ? Waiting::for_in_place : way_to_take(action, piece);
}

// A channel cannot copy past the caches, so an action that streams views its message in shared
// memory, and copies it itself.
Executor::Waiting Executor::way_to_take(const Action& action, const Piece& piece) const {
  const Source& source = action.sources[0];
  if (action.verb != Verb::copy || !source.is_message() || piece.is_scattered) {
    return Waiting::to_view;
  }
  const bool streams =
      action.streams && engine_ == nullptr && links_.local_peer(source.peer) != nullptr;
  return !streams && may_write(action, piece.tile) ? Waiting::to_place : Waiting::to_view;
}

bool Executor::may_write(const Action& action, size_t tile) const {
  if (links_.backlog().empty()) return true;
  for (const Plan::Node* send : program_->overwritten_by(action)) {
    const uint64_t serial = serial_before_call_ + program_->last_serial_of(*send, tile);
    for (const int peer : send->step->peers) {
      if (!links_.has_sent(peer, serial)) return false;
    }
  }
  return true;
}

bool Executor::take_messages(const Action& action, const Piece& piece) {
  std::byte* destination = waiting_ == Waiting::to_place ? piece.target : nullptr;
  bool has_all = true;
  const void** operand = operands_.data();
  for (const Source& source : action.sources) {
    const void*& payload = *operand++;
    if (!source.is_message() || payload != nullptr) continue;
    try {
      payload = links_.receiver(source.peer).take(header_of(action, piece), destination);
    } catch (const UnexpectedHeader& headers) {
      throw explain(source.peer, headers);
    }
    if (payload == nullptr) {
      has_all = false;
      continue;
    }
    links_.traffic(source.peer).bytes_received.add(piece.bytes & traffic_mask_);
    moved_ = true;
  }
  return has_all;
}

void Executor::compute(const Action& action, const Piece& piece) {
  if (piece.is_joined) return compute_joined(action, piece);
  if (action.streams && engine_ == nullptr) {
    copy_past_caches(piece.target, operands_[0], piece.bytes);
  } else if (action.reduces_in_place && engine_ == nullptr &&
             begin_in_place(program_->actions()[at_.action + 1])) {
    reduce_in_place(action, piece);
  } else {
    apply(action.verb, piece.target, {operands_.data(), action.sources.size()}, piece.bytes);
  }
}

// Computes a piece of several blocks. They are contiguous in a message, but need not be in local
// memory, so each round takes as many as are contiguous in every operand.
[[gnu::noinline]] void Executor::compute_joined(const Action& action, Piece piece) {
  const std::span operands(operands_.data(), action.sources.size());
  for (int block = piece.begin; block < piece.end;) {
    const Stretch target = program_->stretch(action.target, piece.tile, block);
    int blocks = std::min(target.blocks, piece.end - block);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (action.sources[i].is_message()) continue;
      const Stretch source = program_->stretch(action.sources[i], piece.tile, block);
      operands[i] = source.data;
      blocks = std::min(blocks, source.blocks);
    }

    const size_t bytes = blocks * target.bytes_each;
    const bool changes_nothing = action.verb == Verb::copy && operands[0] == target.data;
    if (bytes > 0 && !changes_nothing) apply(action.verb, target.data, operands, bytes);
    for (const void*& operand : operands) operand = static_cast<const std::byte*>(operand) + bytes;
    block += blocks;
  }
}

[[gnu::noinline]] const std::byte* Executor::pack(const Action& send, Piece piece) {
  std::byte* const packed = program_->packing_place(send, piece);
  std::byte* next = packed;
  for (int block = piece.begin; block < piece.end;) {
    const Stretch stretch = program_->stretch(send.target, piece.tile, block);
    const int blocks = std::min(stretch.blocks, piece.end - block);
    const size_t bytes = blocks * stretch.bytes_each;
    const void* source = stretch.data;
    if (bytes > 0) apply(Verb::copy, next, {&source, 1}, bytes);
    next += bytes;
    block += blocks;
  }
  return packed;
}

void Executor::apply(Verb verb, std::byte* target, std::span<const void* const> operands,
                     size_t bytes) {
  if (engine_ != nullptr) [[unlikely]] {
    engine_->compute(verb, *reduction_, target, operands, bytes);
  } else if (verb == Verb::copy) {
    copy(target, operands[0], bytes);
  } else if (verb == Verb::scale) {
    reduction_->scale(target, operands[0], bytes);
  } else {
    reduction_->apply(target, operands, bytes, verb == Verb::finish, callback_workspace_);
  }
}

[[gnu::cold, gnu::noinline]] ForeignMessage Executor::explain(
    int peer, const UnexpectedHeader& headers) const {
  constexpr uint64_t kLongestBlock = uint64_t{1} << 44;
  const uint64_t expected_bytes = headers.expected.tag - signature_;
  const uint64_t sent_bytes = headers.came.tag - signature_;
  if (sent_bytes > kLongestBlock) return {peer, expected_bytes, std::nullopt};
  return {peer, expected_bytes, sent_bytes};
}

}  // namespace convoke
