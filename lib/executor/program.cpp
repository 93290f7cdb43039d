#include "executor/program.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "algorithms/tuning.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "topology/placement.hpp"

namespace convoke {
namespace {

using Kind = Operand::Kind;
using Verb = Step::Verb;

// Lending saves a copy, but adds a wait at the end of the call, which only a pipeline can afford.
constexpr size_t kFewestTilesToLend = 4;

// Below this, a loan's bookkeeping costs as much as the copies that an answer saves.
constexpr size_t kSmallestAnswer = 4096;

// A call that touches this much leaves nothing of itself in the caches for the next.
size_t bytes_past_the_caches() {
  static const size_t bytes = [] {
    const uint64_t cache = topology::cache_sizes().last_level_bytes;
    return cache == 0 ? SIZE_MAX : cache / 2;
  }();
  return bytes;
}

size_t distinct_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  if (std::less()(b.data(), a.data())) std::swap(a, b);
  const size_t lead = reinterpret_cast<uintptr_t>(b.data()) - reinterpret_cast<uintptr_t>(a.data());
  return std::max(a.size(), std::min(lead, a.size()) + b.size());
}

size_t bytes_of(Block block, const Plan& plan, const Binding& binding) {
  if (block.kind == Kind::scratch) {
    return binding.length_like(plan.schedule.scratch_like()[block.index]);
  }
  return (block.kind == Kind::input ? binding.input : binding.output)[block.index].size();
}

void mark_answers(std::span<Action> stage) {
  for (size_t i = 1; i < stage.size(); ++i) {
    Action& reduce = stage[i - 1];
    Action& send = stage[i];
    if ((reduce.verb == Verb::reduce || reduce.verb == Verb::finish) && send.verb == Verb::send &&
        send.block.first == reduce.block.first) {
      reduce.answers = reduce.block_bytes >= kSmallestAnswer;
      send.sends_result = true;
    }
  }
}

}  // namespace

void Program::bind(const Plan& plan, const Binding& whole, AlignedBuffer& scratch,
                   const Tiling& tiling) {
  const bool usual = tiling.scratch == nullptr;
  plan_serial_ = 0;
  lead_ = 0;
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
  mark_copied_replies();

  if (tiles_ >= kFewestTilesToLend) {
    const std::span input = binding.input.extent();
    const std::span output = binding.output.extent();
    // Loans and early reads pay off sooner than streaming, so for them a byte may count twice.
    const bool is_past_caches = input.size() + output.size() >= bytes_past_the_caches();
    mark_lendable_sends(is_past_caches);
    if (is_past_caches) mark_cold_reads();
    if (distinct_bytes(input, output) >= bytes_past_the_caches()) mark_streaming_copies();
  }
  if (usual && binding.input.uneven.empty() && binding.output.uneven.empty()) {
    if (longest >= kSmallestAnswer) mark_questions(binding.output.extent());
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
                        .has_few_receivers = step.peers.size() <= tuning::kMostCopies,
                        .block = block,
                        .block_bytes = bytes_of(step.block, plan, binding),
                        .peers = step.peers,
                        .sources = sources});
  }
  if (last_send != SIZE_MAX) actions_[last_send].flushes = true;
  mark_answers(std::span(actions_).subspan(stage_starts_.back()));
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

// Where a result is all that a rank sends, only its copies give the peers their slots back.
void Program::mark_copied_replies() {
  const bool has_one_send = std::ranges::count(actions_, Verb::send, &Action::verb) == 1;
  const size_t messages_read = std::ranges::count_if(sources_, &Source::is_message);
  for (Action& action : actions_) {
    const size_t peers = action.peers.size();
    const bool is_small_reply = action.block_bytes <= tuning::kSmallReply && messages_read >= peers;
    const bool is_cheap = tiles_ == 1 && peers <= tuning::kMostCopiesOfReply &&
                          (action.sends_result || is_small_reply);
    if (is_cheap || (action.sends_result && has_one_send)) action.has_few_receivers = true;
  }
}

// A question is a send whose block is used for nothing else until the peer's answer replaces it.
// The answer must be the peer's only message of its stage, so that it cannot be taken for another.
void Program::mark_questions(std::span<std::byte> output) {
  if (!find_shared_region(output.data(), output.size())) return;
  const size_t page = os::page_size();
  const size_t lead = std::min(-reinterpret_cast<uintptr_t>(output.data()) % page, output.size());
  own_pages_ = output.subspan(lead, (output.size() - lead) / page * page);

  std::map<const std::byte*, std::vector<std::pair<Action*, size_t>>> uses;
  for (size_t stage = 0; stage < stages(); ++stage) {
    for (size_t i = stage_start(stage); i < stage_start(stage + 1); ++i) {
      Action& action = actions_[i];
      uses[action.block.first].emplace_back(&action, stage);
      for (const Source& source : action.sources) {
        if (!source.is_message()) uses[source.place.first].emplace_back(&action, stage);
      }
    }
  }
  for (const auto& [block, in_order] : uses) {
    if (in_order.size() < 2) continue;
    const auto [send, asked_in] = in_order[0];
    const auto [copy, answered_in] = in_order[1];
    if (send->verb != Verb::send || copy->verb != Verb::copy) continue;
    const int peer = copy->sources[0].peer;
    if (std::ranges::equal(send->peers, std::array{peer}) && answered_in == asked_in + 2 &&
        copy->block_bytes == send->block_bytes && messages_from(peer, answered_in) == 1) {
      send->lending = Lending::to_overwrite;
      send->cold = nullptr;  // it is the peer that reads it
      copy->takes_answer = true;
    }
  }
  if (std::ranges::any_of(actions_, &Action::takes_answer)) {
    lead_ = std::ranges::count(actions_, Verb::send, &Action::verb);
  }
}

size_t Program::messages_from(int peer, size_t stage) const {
  size_t messages = 0;
  for (size_t i = stage_start(stage); i < stage_start(stage + 1); ++i) {
    messages += std::ranges::count(actions_[i].sources, peer, &Source::peer);
  }
  return messages;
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
    if (write == nullptr || (write < &action && is_past_caches)) action.lending = Lending::to_read;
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

void Program::mark_cold_reads() {
  std::set<const std::byte*> used;
  for (Action& action : actions_) {
    for (const Source& source : action.sources) {
      if (!source.is_message() && used.insert(source.place.first).second) {
        action.cold = source.place.first;
      }
    }
    if (used.insert(action.block.first).second && action.verb == Verb::send) {
      action.cold = action.block.first;
    }
  }
}

}  // namespace convoke
