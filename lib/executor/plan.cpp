#include "executor/plan.hpp"

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <utility>

namespace convoke {
namespace {

using Buffer = Range::Buffer;
using Node = Plan::Node;

uint64_t next_serial() {
  static std::atomic<uint64_t> plans = 0;
  return ++plans;
}

// Follows each block through a schedule, to find what each step must wait for.
class BlockHistory {
 public:
  void add(Node& node) {
    const Step& step = *node.step;
    for (const Operand& source : step.sources) {
      for (const Range& block : source.blocks.one_by_one()) use_of(block).last_stage = node.stage;
    }
    for (const Range& block : step.blocks.one_by_one()) {
      Use& use = use_of(block);
      if (step.verb == Step::Verb::send) {
        use.sends.emplace_back(&node, block.buffer);
      } else {
        overwrite(use, node);
      }
      use.last_stage = node.stage;
    }
  }

 private:
  struct Use {
    int last_stage = Node::kNone;
    std::vector<std::pair<const Node*, Buffer>> sends;  // since the last write
  };

  // An input block and an output block with the same index are tracked as one, since they are the
  // same memory when a call is in place.
  Use& use_of(const Range& block) {
    if (block.buffer != Buffer::scratch) return uses_[block.first];
    return uses_[(uint64_t{1} + block.area) << 32 | block.offset];
  }

  static void overwrite(Use& use, Node& node) {
    const auto include = [](std::vector<const Node*>& sends, const Node* send) {
      if (std::ranges::find(sends, send) == sends.end()) sends.push_back(send);
    };
    for (const auto& [send, buffer] : std::exchange(use.sends, {})) {
      if (buffer != Buffer::input) include(node.overwrites[0], send);
      include(node.overwrites[1], send);
    }
    node.last_use_stage = std::max(node.last_use_stage, use.last_stage);
  }

  std::unordered_map<uint64_t, Use> uses_;
};

void reserve_scratch(Plan& plan, Node& node) {
  const Step& step = *node.step;
  const bool sends = step.verb == Step::Verb::send;
  const auto use = [&](const Blocks& blocks) {
    for (const Range& range : blocks.ranges()) {
      if (range.buffer != Buffer::scratch) continue;
      Plan::Area& area = plan.areas[range.area];
      area.first_stage = std::min(area.first_stage, node.stage);
      area.last_stage = node.stage;
      if (!sends) continue;
      area.last_send_stage = node.stage;
      plan.sends_scratch = true;
    }
  };
  use(step.blocks);
  for (const Operand& source : step.sources) use(source.blocks);

  if (!sends || step.blocks.count() == 1) return;
  node.packing_area = static_cast<int>(plan.areas.size());
  plan.areas.push_back(
      {static_cast<size_t>(step.blocks.count()), node.stage, node.stage, node.stage});
  plan.sends_scratch = true;
}

}  // namespace

Plan::Plan(Schedule steps, int rank, std::string_view algorithm, Tiling tiling)
    : serial(next_serial()),
      schedule(std::move(steps)),
      rank(rank),
      algorithm_hash(mix(0, algorithm)),
      tiling(tiling) {
  for (const size_t blocks : schedule.scratch_areas()) areas.push_back({blocks});
  for (size_t stage = 0; stage < schedule.stages().size(); ++stage) {
    for (const Step& step : schedule.stages()[stage]) nodes.push_back({&step, stage});
  }

  BlockHistory history;
  for (Node& node : nodes) {
    history.add(node);
    reserve_scratch(*this, node);
    const Step& step = *node.step;
    node.writes_only_output = std::ranges::all_of(
        step.blocks.ranges(), [](const Range& range) { return range.buffer == Buffer::output; });
    peers.insert(peers.end(), step.peers.begin(), step.peers.end());
    for (const Operand& source : step.sources) {
      if (!source.is_message()) continue;
      peers.push_back(source.peer);
      ++messages_read;
    }
    most_sources = std::max(most_sources, step.sources.size());
    all_sources += step.sources.size();
  }
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
}

// A new tile enters the pipeline at every tick, so an area needs a slot for each tick in which it
// holds one. A send may last for the whole window.
size_t Plan::slots_of(const Area& area, const Pipeline& pipeline) const {
  if (pipeline.tiles == 1 || area.first_stage > area.last_stage) return 1;
  size_t last_tick = first_tick_of(area.last_stage, pipeline);
  if (area.last_send_stage) {
    last_tick = std::max(last_tick, first_tick_of(*area.last_send_stage, pipeline) + pipeline.lag);
  }
  return std::min(last_tick - first_tick_of(area.first_stage, pipeline) + 1, pipeline.tiles);
}

size_t Plan::scratch_bytes(const Pipeline& pipeline) const {
  size_t bytes = 0;
  for (const Area& area : areas) bytes += slots_of(area, pipeline) * area.slot_bytes(pipeline);
  return bytes;
}

void PlanCache::clear() {
  last_key_ = {};
  entries_.clear();
}

void PlanCache::look_up(const Key& key) {
  constexpr size_t kMostPlans = 256;  // every root of a large group has its own
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    const Algorithm& algorithm = *key.algorithm;
    Schedule schedule = algorithm.schedule({rank_, size_, key.root, shape_});
    if (key.scaled) schedule = with_scaled_input(schedule);
    auto plan =
        std::make_unique<Plan>(std::move(schedule), rank_, algorithm.name, tiling_of_(algorithm));
    if (entries_.size() == kMostPlans) clear();
    found = entries_.emplace(key, Entry{std::move(plan)}).first;
  }
  last_key_ = key;
  last_entry_ = &found->second;
  only_form_ = last_entry_->plan->joins_blocks() ? nullptr : last_entry_->plan.get();
}

// A long block fills messages of its own anyway. Giving each such block its own step avoids
// packing, and allows zero copy in shared memory.
const Plan& PlanCache::form_for(const Binding& binding) {
  const Plan& plan = *last_entry_->plan;
  if (plan.tiling.blocks_per_message(plan.longest_block(binding)) > 1) return plan;
  std::unique_ptr<Plan>& split = last_entry_->block_by_block;
  if (!split) {
    split = std::make_unique<Plan>(block_by_block(plan.schedule), rank_, last_key_.algorithm->name,
                                   plan.tiling);
  }
  return *split;
}

}  // namespace convoke
