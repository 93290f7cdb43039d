#include "executor/plan.hpp"

#include <algorithm>
#include <atomic>

namespace convoke {
namespace {

// The stages in which a scratch block holds something.
struct Lifetime {
  void include(size_t stage) {
    first = std::min(first, stage);
    end = std::max(end, stage + 1);
  }
  size_t stages() const { return end > first ? end - first : 0; }

  size_t first = SIZE_MAX;
  size_t end = 0;
};

uint64_t next_serial() {
  static std::atomic<uint64_t> plans = 0;
  return ++plans;
}

}  // namespace

Plan::Plan(Schedule steps, std::string_view algorithm, size_t tile_bytes)
    : serial(next_serial()),
      schedule(std::move(steps)),
      algorithm_hash(mix(0, algorithm)),
      tile_bytes(tile_bytes) {
  std::vector<Lifetime> lifetimes(schedule.scratch_like().size());
  const auto use = [&](Operand operand, size_t stage) {
    if (operand.kind == Operand::Kind::scratch) lifetimes[operand.index].include(stage);
    if (operand.kind == Operand::Kind::message) peers.push_back(operand.index);
  };
  for (size_t stage = 0; stage < schedule.stages().size(); ++stage) {
    for (const Step& step : schedule.stages()[stage]) {
      // A block that is sent lives on until the next stage, when the peer takes it.
      use(step.block, step.verb == Step::Verb::send ? stage + 1 : stage);
      for (const Operand source : step.sources) use(source, stage);
      peers.insert(peers.end(), step.peers.begin(), step.peers.end());
      most_sources = std::max(most_sources, step.sources.size());
      all_sources += step.sources.size();
    }
  }
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());

  // A new tile enters the pipeline at every tick, so as many are alive as the lifetime has stages.
  for (const Lifetime& lifetime : lifetimes) {
    slots_of_scratch.push_back({scratch_slots, lifetime.stages()});
    scratch_slots += lifetime.stages();
  }
}

void PlanCache::look_up(const Key& key) {
  constexpr size_t kMostPlans = 256;  // every root of a large group has its own
  auto found = plans_.find(key);
  if (found == plans_.end()) {
    Schedule schedule = key.algorithm->schedule({rank_, size_, key.root, shape_});
    if (key.scaled) schedule = with_scaled_input(schedule);
    last_key_ = {};
    if (plans_.size() == kMostPlans) plans_.clear();
    found =
        plans_
            .try_emplace(key, std::move(schedule), key.algorithm->name, tile_bytes_(*key.algorithm))
            .first;
  }
  last_key_ = key;
  last_plan_ = &found->second;
}

}  // namespace convoke
