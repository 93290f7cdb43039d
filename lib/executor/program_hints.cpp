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

// When a message has few receivers, each gets its own copy. One shared slot would move from cache
// to cache as they read it, and the sender would then have to fetch it back. The limit is higher
// for a reply (a reduce's result, or a small block from a rank that reads as many messages as it
// sends), unless a pipeline needs the room in the caches.
constexpr size_t kMostCopies = 3;
constexpr size_t kMostCopiesOfReply = 7;
constexpr size_t kSmallReply = 8192;

// With zero copy the sender must wait for its readers at the end of the call. Only a call of
// several tiles saves enough to pay for that.
constexpr size_t kFewestTilesForZeroCopy = 4;

// A call that touches this many bytes evicts its own data, so the next call finds none of it
// cached.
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

// A plan that joins blocks into one message has only short blocks, so the only hint worth giving it
// is which messages to copy for each receiver.
void Program::add_hints(const Binding& binding, bool may_offer_in_place) {
  const bool takes_all = !plan_->joins_blocks();
  offers_in_place_ = false;
  if (takes_all) mark_in_place_reductions();
  mark_copied_replies();

  if (takes_all && pipeline_.tiles >= kFewestTilesForZeroCopy) {
    const std::span input = binding.input.extent();
    const std::span output = binding.output.extent();
    // Zero copy and prefetching pay off at smaller sizes than streaming does, so this test counts
    // the bytes of a call in place twice.
    const bool is_past_caches = input.size() + output.size() >= bytes_past_the_caches();
    mark_zero_copy_sends(is_past_caches);
    if (is_past_caches) mark_cold_reads();
    if (distinct_bytes(input, output) >= bytes_past_the_caches()) mark_streaming_copies();
  }
  if (takes_all && may_offer_in_place && binding.longest() >= kSmallestInPlace) {
    mark_in_place_offers(binding.output.extent());
  }
}

void Program::mark_in_place_reductions() {
  for (size_t i = 1; i < actions_.size(); ++i) {
    Action& reduce = actions_[i - 1];
    Action& send = actions_[i];
    if ((reduce.verb == Verb::reduce || reduce.verb == Verb::finish) && send.verb == Verb::send &&
        send.node->stage == reduce.node->stage &&
        send.target.place.first == reduce.target.place.first) {
      reduce.reduces_in_place = reduce.bytes >= kSmallestInPlace;
      send.sends_result = true;
    }
  }
}

// A rank that sends nothing but a result always copies it for each peer. Shared memory trades slots
// between the two ranks of a pair, and only such a copy gives the peer its slot back.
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

// Marks the sends whose receiver may reduce in place. The block must go to one peer, and its next
// use must be to receive that peer's result. The result must be the peer's only message of its
// stage, so that its acknowledgement cannot be mistaken for another message.
void Program::mark_in_place_offers(std::span<std::byte> output) {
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
    const auto [send, sent_in] = in_order[0];
    const auto [copy, replaced_in] = in_order[1];
    if (send->verb != Verb::send || copy->verb != Verb::copy) continue;
    const int peer = copy->sources[0].peer;
    if (std::ranges::equal(send->peers, std::array{peer}) && replaced_in == sent_in + 2 &&
        copy->bytes == send->bytes && messages_from(peer, replaced_in) == 1) {
      send->zero_copy = ZeroCopy::to_overwrite;
      send->cold = nullptr;  // it is the peer that reads it
      copy->awaits_in_place = offers_in_place_ = true;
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

// Writing a cache line that a peer has read must first invalidate the peer's copy, which costs more
// than zero copy saves. So a block that the call has yet to write is always copied. One that it has
// already written goes by zero copy only if it will have left the caches before the next call
// writes it again.
void Program::mark_zero_copy_sends(bool is_past_caches) {
  std::map<const std::byte*, const Action*> last_write;
  for (const Action& action : actions_) {
    if (action.verb != Verb::send) last_write[action.target.place.first] = &action;
  }
  for (Action& action : actions_) {
    if (action.verb != Verb::send) continue;
    const Action* write = last_write[action.target.place.first];
    if (write == nullptr || (write < &action && is_past_caches))
      action.zero_copy = ZeroCopy::to_read;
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
