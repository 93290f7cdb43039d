#include "executor/program.hpp"

#include <algorithm>

namespace convoke {
namespace {

using Buffer = Range::Buffer;
using Verb = Step::Verb;

const CallBuffer& lengths_of(const Range& range, const Binding& binding) {
  if (range.buffer == Buffer::scratch) return binding.model_of_scratch();
  return range.buffer == Buffer::input ? binding.input : binding.output;
}

// How many of a range's first blocks are equally long. Only the last parts of a buffer differ.
int count_equally_long(const Range& range, const CallBuffer& buffer) {
  if (range.count == 1 || !buffer.uneven.empty()) return 1;
  const size_t bytes = buffer[range.first].size();
  if (buffer[range.index(range.count - 1)].size() == bytes) return range.count;
  int count = 1;
  while (buffer[range.index(count)].size() == bytes) ++count;
  return count;
}

size_t bytes_in(std::span<const Run> runs) {
  size_t bytes = 0;
  for (const Run& run : runs) bytes += run.block_bytes * (run.end - run.begin);
  return bytes;
}

}  // namespace

void Program::bind(const Plan& plan, const Binding& whole, Scratch& scratch,
                   const DeviceScratch& device) {
  const bool is_on_host = device.data == nullptr;
  const Tiling& tiling = is_on_host ? plan.tiling : device.tiling;
  const size_t longest = plan.longest_block(whole);
  plan_ = &plan;
  reusable_for_ = 0;
  input_ = Extent::of(whole.input);
  output_ = Extent::of(whole.output);
  is_in_place_ = whole.is_in_place(plan.rank);
  pipeline_ = Pipeline(tiling, longest);
  is_short_ = pipeline_.tiles == 1 && !plan.joins_blocks();
  most_slices_ = 1;
  if (plan.joins_blocks()) {
    blocks_per_message_ = tiling.blocks_per_message(longest);
    most_slices_ = divide_rounding_up(plan.schedule.widest_step(), blocks_per_message_);
  }
  serials_per_tick_ = plan.nodes.size() * most_slices_;
  place_scratch(scratch, device);

  const int parts = plan.schedule.parts();
  const bool is_reusable = is_on_host && whole.input.uneven.empty() && whole.output.uneven.empty();
  const auto bind_to = [&](const Binding& binding) {
    add_actions(binding);
    add_hints(binding, is_reusable);
  };
  parts == 1 ? bind_to(whole) : bind_to({whole.input.cut(parts), whole.output.cut(parts)});
  if (is_reusable) reusable_for_ = plan.serial;
  can_move_ = is_short_ && parts == 1 && longest < kSmallestInPlace;
}

bool Program::try_to_move(const Plan& plan, const Binding& binding, const Scratch& scratch) {
  const Extent input = Extent::of(binding.input);
  const Extent output = Extent::of(binding.output);
  if (plan.serial != reusable_for_ || !can_move_ || scratch_ != scratch.data() ||
      !input.is_as_long(input_) || !output.is_as_long(output_) ||
      binding.is_in_place(plan.rank) != is_in_place_) {
    return false;
  }
  input_ = input;
  output_ = output;
  for (Action& action : actions_) {
    const Step& step = *action.node->step;
    action.target.place = place_of(step.blocks.ranges().front(), binding);
    auto source = action.sources.begin();
    for (const Operand& operand : step.sources) {
      if (!operand.is_message()) source->place = place_of(operand.blocks.ranges().front(), binding);
      ++source;
    }
  }
  return true;
}

void Program::place_scratch(Scratch& scratch, const DeviceScratch& device) {
  scratch_ =
      device.data != nullptr ? device.data : scratch.reserve(plan_->scratch_bytes(pipeline_));
  areas_.clear();
  std::byte* next = scratch_;
  for (const Plan::Area& area : plan_->areas) {
    const Place& place = areas_.emplace_back(
        Place{next, area.slot_bytes(pipeline_), plan_->slots_of(area, pipeline_)});
    next += place.stride * place.slots;
  }
}

void Program::add_actions(const Binding& binding) {
  actions_.clear();
  sources_.clear();
  sources_.reserve(plan_->all_sources);  // actions point into it
  runs_in_use_ = 0;
  sends_ = 0;
  stage_starts_.assign(1, 0);
  auto node = plan_->nodes.begin();
  for (const Stage& stage : plan_->schedule.stages()) {
    size_t last_send = SIZE_MAX;
    for (const Step& step : stage) {
      if (step.verb == Verb::send) last_send = actions_.size();
      add_action(*node++, binding);
    }
    if (last_send != SIZE_MAX) actions_[last_send].flushes = true;
    stage_starts_.push_back(actions_.size());
  }
}

void Program::add_action(const Plan::Node& node, const Binding& binding) {
  const Step& step = *node.step;
  const Memory target = memory_of(step.blocks, binding);
  const size_t first_source = sources_.size();
  for (const Operand& source : step.sources) {
    sources_.push_back(
        {source.is_message() ? Memory() : memory_of(source.blocks, binding), source.peer});
  }
  const std::span sources = std::span(sources_).subspan(first_source);
  const bool changes_nothing = step.verb == Verb::copy && target.runs.empty() &&
                               !sources[0].is_message() &&
                               sources[0].place.first == target.place.first;
  if (changes_nothing) return;

  const Range& first = step.blocks.ranges().front();
  const bool is_single = target.runs.empty();
  actions_.push_back(
      {.verb = step.verb,
       .target = target,
       .bytes = is_single ? lengths_of(first, binding)[first.first].size() : bytes_in(target.runs),
       .slices = is_single ? 1 : divide_rounding_up(step.blocks.count(), blocks_per_message_),
       .serial = last_serial_of(node, 0) - most_slices_ + 1,
       .peers = step.peers,
       .sources = sources,
       .node = &node});
  if (step.verb == Verb::send) sends_ += actions_.back().slices;
}

Memory Program::memory_of(const Blocks& blocks, const Binding& binding) {
  if (blocks.count() == 1) return {place_of(blocks.ranges().front(), binding)};

  if (runs_in_use_ == runs_.size()) runs_.emplace_back();
  std::vector<Run>& runs = runs_[runs_in_use_++];
  runs.clear();
  for (Range range : blocks.ranges()) {
    const CallBuffer& buffer = lengths_of(range, binding);
    const ptrdiff_t pitch = range.buffer == Buffer::scratch
                                ? static_cast<ptrdiff_t>(pipeline_.scratch_pitch)
                                : static_cast<ptrdiff_t>(buffer.stride) * range.stride;
    while (range.count > 0) {
      const int begin = runs.empty() ? 0 : runs.back().end;
      const int count = count_equally_long(range, buffer);
      runs.push_back(
          {place_of(range, binding), pitch, buffer[range.first].size(), begin, begin + count});
      range = range.part(count, range.count - count);
    }
  }
  return {runs.front().place, runs};
}

// Of the range's first block.
Place Program::place_of(const Range& range, const Binding& binding) const {
  if (range.buffer != Buffer::scratch) {
    return {lengths_of(range, binding)[range.first].data(), pipeline_.tile_bytes};
  }
  Place place = areas_[range.area];
  place.first += range.offset * pipeline_.scratch_pitch;
  return place;
}

size_t Program::end_stage_at(size_t tick) const {
  size_t low = 0;
  for (size_t high = stages(); low < high;) {
    const size_t middle = (low + high) / 2;
    tick_of(middle, 0) <= tick ? low = middle + 1 : high = middle;
  }
  return low;
}

Stretch Program::stretch(const Memory& memory, size_t tile, int block) const {
  const Run& run = *std::ranges::upper_bound(memory.runs, block, {}, &Run::end);
  const size_t offset = tile * pipeline_.tile_bytes;
  if (offset >= run.block_bytes) return {.blocks = run.end - block};
  const size_t bytes = std::min(pipeline_.tile_bytes, run.block_bytes - offset);
  const bool is_dense = run.pitch == static_cast<ptrdiff_t>(bytes);
  return {run.place.tile(tile) + (block - run.begin) * run.pitch, bytes,
          is_dense ? run.end - block : 1};
}

Piece Program::joined_piece(const Action& action, size_t tile, size_t slice) const {
  const std::span runs = action.target.runs;
  Piece piece{.tile = tile,
              .is_joined = true,
              .slice = slice,
              .begin = static_cast<int>(slice) * blocks_per_message_};
  piece.end = std::min(piece.begin + blocks_per_message_, runs.back().end);

  for (auto run = std::ranges::upper_bound(runs, piece.begin, {}, &Run::end);
       run != runs.end() && run->begin < piece.end; ++run) {
    const int first = std::max(run->begin, piece.begin);
    const int blocks = std::min(run->end, piece.end) - first;
    const Stretch next = stretch({.runs = {run, 1}}, tile, first);
    if (next.bytes_each == 0) continue;
    if (piece.bytes == 0) piece.target = next.data;
    if (next.data != piece.target + piece.bytes || next.blocks < blocks) piece.is_scattered = true;
    piece.bytes += blocks * next.bytes_each;
  }
  return piece;
}

}  // namespace convoke
