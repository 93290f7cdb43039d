#include "executor/executor.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "executor/device/engine.hpp"

namespace convoke {
namespace {

using Verb = Step::Verb;

// A GPU answers late but copies many tiles at once, so it gets this many sends beyond the window.
constexpr uint64_t kGpuLead = 32;

[[gnu::cold, gnu::noinline]] ForeignMessage explain(int peer, const Header& header,
                                                    uint64_t signature, size_t expected_bytes) {
  constexpr uint64_t kLongestBlock = uint64_t{1} << 44;
  const uint64_t sent_bytes = header.tag - signature;
  if (sent_bytes > kLongestBlock) return {peer, expected_bytes, std::nullopt};
  return {peer, expected_bytes, sent_bytes};
}

}  // namespace

void Executor::start(const Plan& plan, const Binding& binding, const Reduction& reduction,
                     uint64_t signature, const DeviceRun& device) {
  engine_ = device.engine;
  if (device.tiling.scratch == nullptr) return start(plan, binding, reduction, signature);
  bind(plan, binding, device.tiling);
  restart(reduction, signature);
}

[[gnu::noinline]] void Executor::bind(const Plan& plan, const Binding& binding,
                                      const Tiling& tiling) {
  if (operands_.size() < plan.most_sources) operands_.resize(plan.most_sources);
  for (const int peer : plan.peers) links_.need(peer);
  program_->bind(plan, binding, scratch_, tiling);
}

[[gnu::flatten]] bool Executor::advance() {
  moved_ = links_.flush();
  if (!done_) done_ = program_->tiles() == 1 ? run_only_tile() : run_tick();
  return moved_;
}

// A call of one tile has no pipeline to keep in step, and is short enough to run in one go.
bool Executor::run_only_tile() {
  for (const Action& action : program_->actions().subspan(next_)) {
    if (!run(action, {0, action.block_bytes, action.block.first})) return false;
    moved_ = true;
    ++next_;
  }
  return true;
}

// True after the last tick.
[[gnu::flatten, gnu::noinline]] bool Executor::run_tick() {
  // The window: only this tick's sends and the last one's may be outstanding.
  const uint64_t lead =
      std::min(engine_ != nullptr ? kGpuLead : program_->lead(), serial_before_last_tick_);
  if (!links_.has_sent_all_up_to(serial_before_last_tick_ - lead)) return false;

  for (const size_t end = std::min(tick_ + 1, program_->stages()); stage_ < end; ++stage_) {
    if (!run_up_to(program_->stage_start(stage_ + 1), tick_ - stage_)) return false;
  }
  // The send that flushes a stage may be of a block that has ended.
  links_.flush();

  ++tick_;
  stage_ = tick_ < program_->tiles() ? 0 : tick_ - program_->tiles() + 1;
  next_ = program_->stage_start(stage_);
  serial_before_last_tick_ = std::exchange(serial_before_tick_, links_.last_serial());
  moved_ = true;
  return stage_ == program_->stages();
}

bool Executor::run_up_to(size_t end, size_t tile_index) {
  const size_t offset = tile_index * program_->tile_bytes();
  for (; next_ < end; ++next_) {
    const Action& action = program_->actions()[next_];
    // A block may end before others do. An empty one has one empty tile.
    if (offset == 0 || offset < action.block_bytes) {
      const size_t bytes = std::min(program_->tile_bytes(), action.block_bytes - offset);
      if (action.cold != nullptr && waiting_ == Waiting::not_yet) {
        warm_pages(action.cold + offset + bytes,
                   std::min(bytes, action.block_bytes - offset - bytes));
      }
      if (!run(action, {tile_index, bytes, action.block.tile(tile_index)})) return false;
    }
    moved_ = true;
  }
  return true;
}

bool Executor::run(const Action& action, const Tile& tile) {
  if (action.verb == Verb::send) {
    const auto message = [&] {
      const Lending lending =
          action.lending == Lending::none ? Lending::none : lending_of(action, tile);
      return Message{header_of(action, tile), tile.target, 0, lending, action.has_few_receivers};
    };
    if (!answered_.empty()) [[unlikely]] {
      send_receipts(action, tile);
    } else if (action.flushes) {
      links_.send_now(action.peers, message());
    } else {
      links_.send(action.peers, message());
    }
    for (const int peer : action.peers) links_.traffic(peer).bytes_sent.add(tile.bytes);
    return true;
  }

  if (waiting_ == Waiting::not_yet) begin(action, tile);
  if (waiting_ == Waiting::for_answer) [[unlikely]] {
    if (take_receipt(action, tile)) return true;
    if (waiting_ == Waiting::for_answer) return false;
  }
  if (waiting_ == Waiting::to_place) {
    if (!place(action, tile)) return false;
  } else {
    if (!borrow_all(action, tile) || links_.still_reads(tile.target, tile.bytes)) return false;
    compute(action, tile);
  }
  waiting_ = Waiting::not_yet;
  return true;
}

void Executor::begin(const Action& action, const Tile& tile) {
  const void** operand = operands_.data();
  for (const Source& source : action.sources) {
    *operand++ = source.is_message() ? nullptr : source.place.tile(tile.index);
  }
  waiting_ = action.takes_answer ? Waiting::for_answer : way_to_take(action, tile);
}

Executor::Waiting Executor::way_to_take(const Action& action, const Tile& tile) const {
  const bool places = action.verb == Verb::copy && action.sources[0].is_message() &&
                      !action.streams && !links_.still_reads(tile.target, tile.bytes);
  return places ? Waiting::to_place : Waiting::to_borrow;
}

bool Executor::place(const Action& action, const Tile& tile) {
  const int peer = action.sources[0].peer;
  if (take(peer, action, tile, tile.target) == nullptr) return false;
  links_.receiver(peer).release();
  links_.traffic(peer).bytes_received.add(tile.bytes);
  return true;
}

bool Executor::borrow_all(const Action& action, const Tile& tile) {
  bool has_all = true;
  const void** operand = operands_.data();
  for (const Source& source : action.sources) {
    const void*& payload = *operand++;
    if (!source.is_message() || payload != nullptr) continue;
    payload = take(source.peer, action, tile, nullptr);
    if (payload == nullptr) {
      has_all = false;
      continue;
    }
    links_.traffic(source.peer).bytes_received.add(tile.bytes);
    moved_ = true;
  }
  return has_all;
}

const std::byte* Executor::take(int peer, const Action& action, const Tile& tile,
                                std::byte* destination) try {
  if (links_.channel(peer) == nullptr) return nullptr;
  return links_.receiver(peer).take(header_of(action, tile), destination);
} catch (const UnexpectedHeader& unexpected) {
  throw explain(peer, unexpected.came, signature_, action.block_bytes);
}

void Executor::compute(const Action& action, const Tile& tile) {
  if (engine_ != nullptr) [[unlikely]] {
    engine_->compute(action.verb, *reduction_, tile.target,
                     {operands_.data(), action.sources.size()}, tile.bytes);
  } else if (action.verb == Verb::copy) {
    (action.streams ? copy_past_caches : copy)(tile.target, operands_[0], tile.bytes);
  } else if (action.verb == Verb::scale) {
    reduction_->scale(tile.target, operands_[0], tile.bytes);
  } else if (action.answers && claim_questions(program_->actions()[next_ + 1])) {
    reduce_and_answer(action, tile);
  } else {
    reduction_->apply(tile.target, {operands_.data(), action.sources.size()}, tile.bytes,
                      action.verb == Verb::finish, callback_workspace_);
  }
  for (const Source& source : action.sources) {
    if (source.is_message()) links_.receiver(source.peer).release();
  }
}

}  // namespace convoke
