#include "executor/executor.hpp"

#include <algorithm>
#include <cstring>

namespace convoke {
namespace {

using Kind = Operand::Kind;
using Verb = Step::Verb;

[[gnu::cold, gnu::noinline]] ForeignMessage explain(int peer, const Header& header,
                                                    uint64_t signature, size_t expected_bytes) {
  constexpr uint64_t kLongestBlock = uint64_t{1} << 44;
  const uint64_t sent_bytes = header.tag - signature;
  if (sent_bytes > kLongestBlock) return {peer, expected_bytes, std::nullopt};
  return {peer, expected_bytes, sent_bytes};
}

}  // namespace

void Executor::start(const Plan& plan, Binding& binding, const Reduction& reduction,
                     uint64_t signature) {
  if (const int parts = plan.schedule.parts(); parts > 1) {
    binding.input.cut(parts);
    binding.output.cut(parts);
  }
  const size_t longest = std::max(binding.input.longest, binding.output.longest);

  plan_ = &plan;
  binding_ = &binding;
  reduction_ = &reduction;
  signature_ = signature;
  tile_bytes_ = plan.tile_bytes;
  tiles_ = longest <= tile_bytes_ ? 1 : divide_rounding_up(longest, tile_bytes_);
  ticks_ = tiles_ + plan.schedule.stages().size() - 1;
  slot_bytes_ = std::min(tile_bytes_, round_up(longest, kCacheLine));
  slots_ = scratch_.reserve(plan.scratch_slots * slot_bytes_);
  if (sources_.size() < plan.most_sources) sources_.resize(plan.most_sources);

  tick_ = stage_ = step_ = 0;
  serial_before_tick_ = serial_before_last_tick_ = links_.last_serial();
  for (const int peer : plan.peers) links_.need(peer);
}

[[gnu::flatten]] bool Executor::advance() {
  moved_ = links_.flush();
  // A call of one tile is short enough to run in one go.
  while (tick_ < ticks_ && run_tick() && tiles_ == 1) continue;
  return moved_;
}

bool Executor::run_tick() {
  // The window: only this tick's sends and the last one's may be outstanding.
  if (!links_.has_sent_all_up_to(serial_before_last_tick_)) return false;

  const std::vector<Stage>& stages = plan_->schedule.stages();
  for (const size_t end = std::min(tick_ + 1, stages.size()); stage_ < end; ++stage_, step_ = 0) {
    for (const Stage& stage = stages[stage_]; step_ < stage.size(); ++step_) {
      if (!run(stage[step_])) return false;
      moved_ = true;
    }
    if (links_.flush()) moved_ = true;
  }

  ++tick_;
  stage_ = tick_ < tiles_ ? 0 : tick_ - tiles_ + 1;
  serial_before_last_tick_ = std::exchange(serial_before_tick_, links_.last_serial());
  moved_ = true;
  return true;
}

// False while the step must wait.
bool Executor::run(const Step& step) {
  if (!in_step_) {
    if (!locate_tile(step)) return true;
    if (step.verb == Verb::send) {
      links_.send(step.peers, header(), tile_.target);
      for (const int peer : step.peers) links_.traffic(peer).bytes_sent.add(tile_.bytes);
      return true;
    }
    begin_step(step);
  }

  std::erase_if(missing_, [&](size_t source) { return take_message(step, source); });
  if (!missing_.empty()) return false;
  if (!placing_) {
    const bool changes_nothing = step.verb == Verb::copy && sources_[0] == tile_.target;
    if (!changes_nothing) {
      if (links_.still_reads(tile_.target, tile_.bytes)) return false;
      compute(step);
    }
  }
  in_step_ = false;
  return true;
}

// False if the step's block has ended before this tile. An empty block has one empty tile.
bool Executor::locate_tile(const Step& step) {
  const Block block = step.block;
  tile_.index = tick_ - stage_;
  tile_.block_bytes =
      block.kind == Kind::scratch
          ? binding_->length_like(plan_->schedule.scratch_like()[block.index])
          : (block.kind == Kind::input ? binding_->input : binding_->output)[block.index].size();
  const size_t offset = tile_.index * tile_bytes_;
  if (offset > 0 && offset >= tile_.block_bytes) return false;
  tile_.bytes = std::min(tile_bytes_, tile_.block_bytes - offset);
  tile_.target = address_of(block);
  return true;
}

std::byte* Executor::address_of(Block block) const {
  if (block.kind == Kind::scratch) {
    const Plan::Slots slots = plan_->slots_of_scratch[block.index];
    return slots_ + (slots.first + tile_.index % slots.count) * slot_bytes_;
  }
  const Blocks& blocks = block.kind == Kind::input ? binding_->input : binding_->output;
  return blocks[block.index].data() + tile_.index * tile_bytes_;
}

void Executor::begin_step(const Step& step) {
  in_step_ = true;
  for (size_t i = 0; i < step.sources.size(); ++i) {
    if (step.sources[i].kind == Kind::message) {
      missing_.push_back(i);
    } else {
      sources_[i] = address_of(step.sources[i]);
    }
  }
  placing_ = step.verb == Verb::copy && !missing_.empty() &&
             !links_.still_reads(tile_.target, tile_.bytes);
}

bool Executor::take_message(const Step& step, size_t source) {
  const int peer = step.sources[source].index;
  Channel* channel = links_.channel(peer);
  const Header* arrived = channel != nullptr ? channel->peek() : nullptr;
  if (arrived == nullptr) return false;
  if (arrived->tag != header().tag || arrived->size != tile_.bytes) {
    throw explain(peer, *arrived, signature_, tile_.block_bytes);
  }

  if (placing_) {
    if (!channel->receive(tile_.target)) return false;
  } else {
    sources_[source] = channel->borrow();
    if (sources_[source] == nullptr) return false;
  }
  links_.traffic(peer).bytes_received.add(tile_.bytes);
  moved_ = true;
  return true;
}

void Executor::compute(const Step& step) {
  if (step.verb == Verb::copy) {
    if (tile_.bytes > 0) std::memcpy(tile_.target, sources_[0], tile_.bytes);
  } else if (step.verb == Verb::scale) {
    reduction_->scale(tile_.target, sources_[0], tile_.bytes);
  } else {
    reduction_->apply(tile_.target, {sources_.data(), step.sources.size()}, tile_.bytes,
                      step.verb == Verb::finish, callback_workspace_);
  }
  for (const Operand source : step.sources) {
    if (source.kind == Kind::message) links_.channel(source.index)->release();
  }
}

}  // namespace convoke
