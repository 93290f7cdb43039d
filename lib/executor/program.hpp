// A program is a plan bound to one call's memory. Every block's address is worked out beforehand,
// so running it looks nothing up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "executor/action.hpp"
#include "executor/binding.hpp"
#include "executor/plan.hpp"
#include "executor/scratch.hpp"

namespace convoke {

// A GPU's scratch and tiling, which replace the executor's and the plan's own.
struct DeviceScratch {
  std::byte* data = nullptr;
  Tiling tiling;
};

class Program {
 public:
  void bind(const Plan& plan, const Binding& binding, Scratch& scratch,
            const DeviceScratch& device = {});

  bool is_bound_to(const Plan& plan, const Binding& binding, const Scratch& scratch) const {
    return plan.serial == reusable_for_ && Extent::of(binding.input) == input_ &&
           Extent::of(binding.output) == output_ && scratch_ == scratch.data();
  }

  // A small call's program depends on its buffers only through the addresses of its blocks, so it
  // can move to others of the same sizes. False if the program must be bound afresh.
  bool try_to_move(const Plan& plan, const Binding& binding, const Scratch& scratch);

  // The actions of all stages, in order.
  std::span<const Action> actions() const { return actions_; }
  size_t stages() const { return stage_starts_.size() - 1; }
  size_t stage_start(size_t stage) const { return stage_starts_[stage]; }

  const Pipeline& pipeline() const { return pipeline_; }
  size_t tick_of(size_t stage, size_t tile) const {
    return plan_->first_tick_of(stage, pipeline_) + tile;
  }
  size_t ticks() const { return tick_of(stages() - 1, pipeline_.tiles); }

  // The stages that have a tile at this tick are those in [first_stage_at, end_stage_at).
  size_t first_stage_at(size_t tick) const {
    return tick < pipeline_.tiles ? 0 : end_stage_at(tick - pipeline_.tiles);
  }
  size_t end_stage_at(size_t tick) const;

  // Every action is one tile of one block.
  bool is_short() const { return is_short_; }

  // Empty if the action's blocks are too short to have that tile. Even an empty block has tile 0.
  std::optional<Piece> piece(const Action& action, size_t tile, size_t slice) const {
    if (!action.target.runs.empty()) {
      const Piece piece = joined_piece(action, tile, slice);
      return tile == 0 || piece.bytes > 0 ? std::optional(piece) : std::nullopt;
    }
    const size_t offset = tile * pipeline_.tile_bytes;
    if (tile > 0 && offset >= action.bytes) return std::nullopt;
    return Piece{tile, std::min(pipeline_.tile_bytes, action.bytes - offset),
                 action.target.place.tile(tile)};
  }

  // The longest contiguous run of this tile of consecutive blocks, starting at `block`.
  Stretch stretch(const Memory& memory, size_t tile, int block) const;

  // Where a send's scattered piece is put together.
  std::byte* packing_place(const Action& send, const Piece& piece) const {
    return areas_[send.node->packing_area].tile(piece.tile) + piece.begin * pipeline_.scratch_pitch;
  }

  // A piece's serial increases in the order that pieces run, from 1 and with gaps. So one
  // comparison with the front of a peer's queue tells whether a send has ended.
  uint64_t serial_of(const Action& action, const Piece& piece) const {
    return action.serial + piece.tile * serials_per_tick_ + piece.slice;
  }
  uint64_t last_serial_before(size_t tick) const { return tick * serials_per_tick_; }
  uint64_t last_serial_of(const Plan::Node& node, size_t tile) const {
    return last_serial_before(tick_of(node.stage, tile)) +
           (&node - plan_->nodes.data() + 1) * most_slices_;
  }

  // The sends that must end before the action may write its target.
  std::span<const Plan::Node* const> overwritten_by(const Action& action) const {
    return action.node->overwrites[is_in_place_ ? 1 : 0];
  }

  // Whether a send may stay outstanding for longer than the window. A send from scratch may not,
  // since scratch has only enough slots for the window.
  bool may_outrun_window() const { return !plan_->sends_scratch; }
  size_t sends_per_tick() const { return sends_; }
  bool offers_in_place() const { return offers_in_place_; }

  // Whether every page that these bytes touch lies wholly in the call's output.
  bool owns_pages_of(const std::byte* data, size_t size) const {
    return data >= own_pages_.data() && data + size <= own_pages_.data() + own_pages_.size();
  }

 private:
  // Below this many bytes, an in-place reduction's bookkeeping costs as much as the copies it
  // saves.
  static constexpr size_t kSmallestInPlace = 4096;

  // What tells one call's buffer from another's, unless its blocks are uneven.
  struct Extent {
    static Extent of(const CallBuffer& buffer) {
      return {buffer.data, buffer.bytes, buffer.longest};
    }
    bool operator==(const Extent&) const = default;
    bool is_as_long(const Extent& other) const {
      return bytes == other.bytes && longest == other.longest;
    }

    const std::byte* data = nullptr;
    size_t bytes = 0;
    size_t longest = 0;
  };

  void place_scratch(Scratch& scratch, const DeviceScratch& device);
  void add_actions(const Binding& binding);
  void add_action(const Plan::Node& node, const Binding& binding);
  Memory memory_of(const Blocks& blocks, const Binding& binding);
  Place place_of(const Range& range, const Binding& binding) const;
  Piece joined_piece(const Action& action, size_t tile, size_t slice) const;

  // program_hints.cpp
  void add_hints(const Binding& binding, bool may_offer_in_place);
  void mark_in_place_reductions();
  void mark_copied_replies();
  void mark_in_place_offers(std::span<std::byte> output);
  size_t messages_from(int peer, size_t stage) const;
  void mark_zero_copy_sends(bool is_past_caches);
  void mark_streaming_copies();
  void mark_cold_reads();

  const Plan* plan_ = nullptr;
  uint64_t reusable_for_ = 0;  // the serial of its plan; 0 if the next call must bind afresh
  Extent input_;
  Extent output_;
  bool is_in_place_ = false;
  bool is_short_ = false;
  bool can_move_ = false;

  Pipeline pipeline_;
  int blocks_per_message_ = 1;
  size_t most_slices_ = 1;
  uint64_t serials_per_tick_ = 0;
  size_t sends_ = 0;

  std::vector<Action> actions_;
  std::vector<Source> sources_;
  std::vector<std::vector<Run>> runs_;  // entries past `runs_in_use_` are kept for reuse
  size_t runs_in_use_ = 0;
  std::vector<size_t> stage_starts_;  // and then the end of the last

  std::byte* scratch_ = nullptr;
  std::vector<Place> areas_;

  bool offers_in_place_ = false;
  std::span<const std::byte> own_pages_;
};

}  // namespace convoke
