// A plan is a schedule, with what each step must wait for and the scratch memory that it needs. It
// holds no addresses, so it serves many calls.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/tiling.hpp"
#include "executor/binding.hpp"

namespace convoke {

// A tiling, applied to the blocks of one call.
struct Pipeline {
  Pipeline() = default;
  Pipeline(const Tiling& tiling, size_t longest_block)
      : tile_bytes(tiling.tile_bytes),
        tiles(longest_block <= tile_bytes ? 1 : divide_rounding_up(longest_block, tile_bytes)),
        lag(std::min(tiling.lag, tiles)),
        scratch_pitch(std::min(tile_bytes, longest_block)) {}

  size_t tile_bytes = 0;
  size_t tiles = 1;
  size_t lag = 1;            // a lag beyond the last tile would only add empty ticks
  size_t scratch_pitch = 0;  // from one scratch block's tile to the next block's
};

struct Plan {
  // Some scratch blocks, and the stages that use them.
  struct Area {
    size_t slot_bytes(const Pipeline& pipeline) const {
      return round_up(blocks * pipeline.scratch_pitch, kCacheLine);
    }

    size_t blocks = 0;
    size_t first_stage = SIZE_MAX;
    size_t last_stage = 0;
    std::optional<size_t> last_send_stage;
  };

  // A step, and how it depends on those before it.
  struct Node {
    static constexpr int kNone = -1;

    const Step* step = nullptr;
    size_t stage = 0;
    int packing_area = kNone;  // of a send of several blocks, which may not lie side by side
    bool writes_only_output = false;
    int last_use_stage = kNone;  // the last stage in which an earlier step uses its target

    // The earlier sends that read its target, and so must end before it writes there. Index 0 is
    // for a call out of place, and 1 for a call in place.
    std::array<std::vector<const Node*>, 2> overwrites;
  };

  Plan(Schedule steps, int rank, std::string_view algorithm, Tiling tiling);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  bool joins_blocks() const { return schedule.widest_step() > 1; }
  size_t longest_block(const Binding& binding) const {
    return part_bytes(binding.longest(), schedule.parts());
  }

  // When a stage runs its first tile.
  size_t first_tick_of(size_t stage, const Pipeline& pipeline) const {
    return stage + schedule.far_stages_before(stage) * (pipeline.lag - 1);
  }

  size_t slots_of(const Area& area, const Pipeline& pipeline) const;
  size_t scratch_bytes(const Pipeline& pipeline) const;

  const uint64_t serial;  // from 1; no other plan in the process has it
  const Schedule schedule;
  const int rank;
  const uint64_t algorithm_hash;
  const Tiling tiling;
  std::vector<Node> nodes;  // in the order of the steps
  std::vector<Area> areas;  // the schedule's, and then those for packing
  bool sends_scratch = false;
  size_t most_sources = 0;  // of one step
  size_t all_sources = 0;
  size_t messages_read = 0;
  std::vector<int> peers;
};

class PlanCache {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    const Algorithm* algorithm = nullptr;
    int root = 0;
    bool scaled = false;
  };

  using TilingRule = std::function<Tiling(const Algorithm&)>;

  PlanCache(int rank, int size, TilingRule tiling_of, const Shape* shape = nullptr)
      : rank_(rank), size_(size), shape_(shape), tiling_of_(std::move(tiling_of)) {}

  // The plan lasts until the next look-up.
  const Plan& find(const Key& key, const Binding& binding) {
    if (key != last_key_) look_up(key);
    return only_form_ != nullptr ? *only_form_ : form_for(binding);
  }

  // Call it when the tiling rule would give different results.
  void clear();

 private:
  struct Entry {
    std::unique_ptr<Plan> plan;
    std::unique_ptr<Plan> block_by_block;  // made on first use
  };

  void look_up(const Key& key);
  const Plan& form_for(const Binding& binding);

  int rank_;
  int size_;
  const Shape* shape_;
  TilingRule tiling_of_;
  std::map<Key, Entry> entries_;
  Key last_key_;
  Entry* last_entry_ = nullptr;
  const Plan* only_form_ = nullptr;  // that entry's plan, unless it joins blocks
};

}  // namespace convoke
