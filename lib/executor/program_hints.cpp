// Marks the actions that can save a copy, or spare the caches, in shared memory. No hint changes a
// result, and ranks need not agree on them.
#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "executor/program.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "topology/placement.hpp"

namespace convoke {
namespace {

using Verb = Step::Verb;

// A few receivers each get a copy of a message, since one slot for them all passes from cache to
// cache as they read it, and must then be won back. A rank that reads as many messages can afford
// more copies of a reduce's result or of a small block, unless a pipeline needs the room in the
// caches.
constexpr size_t kMostCopies = 3;
constexpr size_t kMostCopiesOfReply = 7;
constexpr size_t kSmallReply = 8192;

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

size_t distinct_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  if (std::less()(b.data(), a.data())) std::swap(a, b);
  const size_t lead = reinterpret_cast<uintptr_t>(b.data()) - reinterpret_cast<uintptr_t>(a.data());
  return std::max(a.size(), std::min(lead, a.size()) + b.size());
}

}  // namespace

// Blocks that share a message are short, so their program takes only the hint on copies.
void Program::add_hints(const Binding& binding, bool may_ask) {
  const bool takes_all = !plan_->joins_blocks();
  asks_questions_ = false;
  if (takes_all) mark_answers();
  mark_copied_replies();

  if (takes_all && pipeline_.tiles >= kFewestTilesToLend) {
    const std::span input = binding.input.extent();
    const std::span output = binding.output.extent();
    // Loans and early reads pay off sooner than streaming, so for them a byte may count twice.
    const bool is_past_caches = input.size() + output.size() >= bytes_past_the_caches();
    mark_lendable_sends(is_past_caches);
    if (is_past_caches) mark_cold_reads();
    if (distinct_bytes(input, output) >= bytes_past_the_caches()) mark_streaming_copies();
  }
  if (takes_all && may_ask && binding.longest() >= kSmallestAnswer) {
    mark_questions(binding.output.extent());
  }
}

void Program::mark_answers() {
  for (size_t i = 1; i < actions_.size(); ++i) {
    Action& reduce = actions_[i - 1];
    Action& send = actions_[i];
    if ((reduce.verb == Verb::reduce || reduce.verb == Verb::finish) && send.verb == Verb::send &&
        send.node->stage == reduce.node->stage &&
        send.target.place.first == reduce.target.place.first) {
      reduce.answers = reduce.bytes >= kSmallestAnswer;
      send.sends_result = true;
    }
  }
}

// Where a result is all that a rank sends, only its copies give the peers their slots back.
void Program::mark_copied_replies() {
  for (Action& action : actions_) {
    const size_t peers = action.peers.size();
    if (peers <= kMostCopies) continue;
    const bool is_small_reply = action.bytes <= kSmallReply && plan_->messages_read >= peers;
    const bool is_cheap = pipeline_.tiles == 1 && peers <= kMostCopiesOfReply &&
                          (action.sends_result || is_small_reply);
    action.has_few_receivers = is_cheap || (action.sends_result && sends_ == 1);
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
      uses[action.target.place.first].emplace_back(&action, stage);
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
        copy->bytes == send->bytes && messages_from(peer, answered_in) == 1) {
      send->lending = Lending::to_overwrite;
      send->cold = nullptr;  // it is the peer that reads it
      copy->takes_answer = asks_questions_ = true;
    }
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
    if (action.verb != Verb::send) last_write[action.target.place.first] = &action;
  }
  for (Action& action : actions_) {
    if (action.verb != Verb::send) continue;
    const Action* write = last_write[action.target.place.first];
    if (write == nullptr || (write < &action && is_past_caches)) action.lending = Lending::to_read;
  }
}

void Program::mark_streaming_copies() {
  std::map<const std::byte*, int> uses;
  for (const Action& action : actions_) {
    ++uses[action.target.place.first];
    for (const Source& source : action.sources) ++uses[source.place.first];
  }
  for (Action& action : actions_) {
    action.streams = action.verb == Verb::copy && uses[action.target.place.first] == 1;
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
    if (used.insert(action.target.place.first).second && action.verb == Verb::send) {
      action.cold = action.target.place.first;
    }
  }
}

}  // namespace convoke
