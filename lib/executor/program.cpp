#include "executor/program.hpp"

#include <algorithm>
#include <map>

#include "topology/placement.hpp"

namespace convoke {
namespace {

using Kind = Operand::Kind;
using Verb = Step::Verb;

// Lending saves a copy, but adds a wait at the end of the call, which only a pipeline can afford.
constexpr size_t kFewestTilesToLend = 4;

// A call that touches this much leaves nothing of itself in the caches for the next.
size_t bytes_past_the_caches() {
  static const size_t bytes = [] {
    const uint64_t cache = topology::cache_sizes().last_level_bytes;
    return cache == 0 ? SIZE_MAX : cache / 2;
  }();
  return bytes;
}

size_t bytes_of(Block block, const Plan& plan, const Binding& binding) {
  if (block.kind == Kind::scratch) {
    return binding.length_like(plan.schedule.scratch_like()[block.index]);
  }
  return (block.kind == Kind::input ? binding.input : binding.output)[block.index].size();
}

}  // namespace

void Program::bind(const Plan& plan, const Binding& whole, AlignedBuffer& scratch,
                   const Tiling& tiling) {
  const bool usual = tiling.scratch == nullptr;
  plan_serial_ = 0;
  input_ = Extent::of(whole.input);
  output_ = Extent::of(whole.output);
  const int parts = plan.schedule.parts();
  const Binding in_parts{whole.input.cut(parts), whole.output.cut(parts)};
  const Binding& binding = parts > 1 ? in_parts : whole;
  const size_t longest = std::max(binding.input.longest, binding.output.longest);
  tile_bytes_ = usual ? plan.tile_bytes : tiling.tile_bytes;
  tiles_ = longest <= tile_bytes_ ? 1 : divide_rounding_up(longest, tile_bytes_);
  slot_bytes_ = std::min(tile_bytes_, round_up(longest, kCacheLine));
  slots_ = usual ? scratch.reserve(plan.scratch_slots * slot_bytes_) : tiling.scratch;

  actions_.clear();
  sources_.clear();
  sources_.reserve(plan.all_sources);  // actions point into it
  stage_starts_.assign(1, 0);
  for (const Stage& stage : plan.schedule.stages()) add_stage(stage, plan, binding);

  if (tiles_ >= kFewestTilesToLend) {
    const size_t touched = binding.input.extent().size() + binding.output.extent().size();
    const bool is_past_caches = touched >= bytes_past_the_caches();
    mark_lendable_sends(is_past_caches);
    if (is_past_caches) mark_streaming_copies();
  }
  if (usual && binding.input.uneven.empty() && binding.output.uneven.empty()) {
    plan_serial_ = plan.serial;
  }
}

void Program::add_stage(const Stage& stage, const Plan& plan, const Binding& binding) {
  size_t last_send = SIZE_MAX;
  for (const Step& step : stage) {
    const Place block = place_of(step.block, plan, binding);
    const size_t first_source = sources_.size();
    for (const Operand source : step.sources) {
      sources_.push_back(source.kind == Kind::message ? Source{.peer = source.index}
                                                      : Source{place_of(source, plan, binding)});
    }
    const std::span sources = std::span(sources_).subspan(first_source);
    const bool changes_nothing = step.verb == Verb::copy && !sources[0].is_message() &&
                                 sources[0].place.first == block.first;
    if (changes_nothing) continue;
    if (step.verb == Verb::send) last_send = actions_.size();
    actions_.push_back({.verb = step.verb,
                        .block = block,
                        .block_bytes = bytes_of(step.block, plan, binding),
                        .peers = step.peers,
                        .sources = sources});
  }
  if (last_send != SIZE_MAX) actions_[last_send].flushes = true;
  stage_starts_.push_back(actions_.size());
}

Place Program::place_of(Block block, const Plan& plan, const Binding& binding) const {
  if (block.kind == Kind::scratch) {
    const Plan::Slots slots = plan.slots_of_scratch[block.index];
    return {slots_ + slots.first * slot_bytes_, slot_bytes_, slots.count};
  }
  const Blocks& blocks = block.kind == Kind::input ? binding.input : binding.output;
  return {blocks[block.index].data(), tile_bytes_};
}

// A line that a peer has read must be won back from its cache before it can be written, which costs
// more than the copy that lending saves. So a block is never lent before the call writes it. After
// that, it is lent only if it will have left the caches by the time of the next such call.
void Program::mark_lendable_sends(bool is_past_caches) {
  std::map<const std::byte*, const Action*> last_write;
  for (const Action& action : actions_) {
    if (action.verb != Verb::send) last_write[action.block.first] = &action;
  }
  for (Action& action : actions_) {
    if (action.verb != Verb::send) continue;
    const Action* write = last_write[action.block.first];
    action.lendable = write == nullptr || (write < &action && is_past_caches);
  }
}

void Program::mark_streaming_copies() {
  std::map<const std::byte*, int> uses;
  for (const Action& action : actions_) {
    ++uses[action.block.first];
    for (const Source& source : action.sources) ++uses[source.place.first];
  }
  for (Action& action : actions_) {
    action.streams = action.verb == Verb::copy && uses[action.block.first] == 1;
  }
}

}  // namespace convoke
