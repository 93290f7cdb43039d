// A plan bound to one call's memory. Every block has its address, so running it looks nothing up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "executor/binding.hpp"
#include "executor/plan.hpp"
#include "transports/transport.hpp"

namespace convoke {

// Where a block's tiles lie. Those of a scratch block take turns in a few slots.
struct Place {
  std::byte* tile(size_t index) const {
    return index == 0 ? first : first + (index < slots ? index : index % slots) * stride;
  }

  std::byte* first = nullptr;
  size_t stride = 0;
  size_t slots = SIZE_MAX;
};

struct Source {
  bool is_message() const { return peer >= 0; }

  Place place;
  int peer = -1;
};

// A step that has something to do.
struct Action {
  Step::Verb verb = Step::Verb::send;
  Lending lending = Lending::none;  // of a send
  bool has_few_receivers = true;
  bool flushes = false;       // it is the last send of its stage
  bool streams = false;       // a copy that would only push more useful things out of the caches
  bool answers = false;       // a reduce whose result the next action sends
  bool sends_result = false;  // that next action
  bool takes_answer = false;  // a copy into a block that was lent to overwrite
  Place block;
  size_t block_bytes = 0;
  const std::byte* cold = nullptr;  // a block that it is the first to read, and that no cache holds
  std::span<const int> peers;
  std::span<const Source> sources;
};

// Tiles and scratch that replace the plan's and the executor's own.
struct Tiling {
  size_t tile_bytes = 0;
  std::byte* scratch = nullptr;
};

class Program {
 public:
  void bind(const Plan& plan, const Binding& binding, AlignedBuffer& scratch, const Tiling& tiling);

  bool is_bound_to(const Plan& plan, const Binding& binding, const AlignedBuffer& scratch) const {
    return plan.serial == plan_serial_ && Extent::of(binding.input) == input_ &&
           Extent::of(binding.output) == output_ && slots_ == scratch.data();
  }

  // Those of all stages, in order.
  std::span<const Action> actions() const { return actions_; }
  size_t stages() const { return stage_starts_.size() - 1; }
  size_t stage_start(size_t stage) const { return stage_starts_[stage]; }

  size_t tiles() const { return tiles_; }
  size_t tile_bytes() const { return tile_bytes_; }

  // How many sends may be outstanding beyond the window. A question is until it has been answered,
  // so without one more tick's, ranks would wait for each other at every tile.
  uint64_t lead() const { return lead_; }

  // Whether every page that these bytes touch lies wholly in the call's output.
  bool owns_pages_of(const std::byte* data, size_t size) const {
    return data >= own_pages_.data() && data + size <= own_pages_.data() + own_pages_.size();
  }

 private:
  // What tells one call's Blocks from another's, unless they are uneven.
  struct Extent {
    static Extent of(const Blocks& blocks) { return {blocks.data, blocks.bytes, blocks.longest}; }
    bool operator==(const Extent&) const = default;

    const std::byte* data = nullptr;
    size_t bytes = 0;
    size_t longest = 0;
  };

  void add_stage(const Stage& stage, const Plan& plan, const Binding& binding);
  Place place_of(Block block, const Plan& plan, const Binding& binding) const;
  void mark_copied_replies();
  void mark_questions(std::span<std::byte> output);
  size_t messages_from(int peer, size_t stage) const;
  void mark_lendable_sends(bool is_past_caches);
  void mark_streaming_copies();
  void mark_cold_reads();

  uint64_t plan_serial_ = 0;  // 0: the next call must bind afresh
  Extent input_;
  Extent output_;

  std::vector<Action> actions_;
  std::vector<Source> sources_;
  std::vector<size_t> stage_starts_;  // and then the end of the last
  size_t tiles_ = 0;
  size_t tile_bytes_ = 0;
  uint64_t lead_ = 0;
  std::span<const std::byte> own_pages_;

  std::byte* slots_ = nullptr;
  size_t slot_bytes_ = 0;
};

}  // namespace convoke
