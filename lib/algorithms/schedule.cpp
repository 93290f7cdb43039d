#include "algorithms/schedule.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

namespace convoke {
namespace {

using Buffer = Range::Buffer;

// Makes each scaled copy just before it is first read. A copy that a stage does not read is
// forgotten, because making it again takes less memory than keeping it for every tile in flight.
class ScaledCopies {
 public:
  explicit ScaledCopies(Schedule& schedule) : schedule_(schedule) {}

  void substitute(Blocks& blocks) {
    Blocks inputs;
    for (const Range& range : blocks.ranges()) {
      if (range.buffer == Buffer::input) inputs += range;
    }
    if (inputs.empty()) return;

    const std::vector<Range> scaled = copy_of(inputs).one_by_one();
    auto next = scaled.begin();
    for (const Range& block : std::exchange(blocks, {}).one_by_one()) {
      blocks += block.buffer == Buffer::input ? *next++ : block;
    }
  }

 private:
  struct Copy {
    Blocks blocks;
    size_t last_stage = 0;
  };

  const Blocks& copy_of(const Blocks& inputs) {
    const size_t stage = schedule_.stages().size();
    Copy& copy = copies_[inputs];
    if (copy.blocks.empty() || copy.last_stage + 1 < stage) {
      copy.blocks = schedule_.scratch(inputs);
      schedule_.add({Step::Verb::scale, copy.blocks, {inputs}});
    }
    copy.last_stage = stage;
    return copy.blocks;
  }

  Schedule& schedule_;
  std::map<Blocks, Copy> copies_;
};

// Gives `rewrite` each step of `schedule` in turn, while `rewritten` is at that step's stage.
void for_each_step(const Schedule& schedule, Schedule& rewritten, auto rewrite) {
  for (size_t stage = 0; stage < schedule.stages().size(); ++stage) {
    if (stage > 0) {
      const bool was_far =
          schedule.far_stages_before(stage) > schedule.far_stages_before(stage - 1);
      rewritten.next_stage(was_far ? Reach::far : Reach::near);
    }
    for (const Step& step : schedule.stages()[stage]) rewrite(step);
  }
}

}  // namespace

Blocks Schedule::scratch(const Blocks& like) {
  Blocks area;
  for (Range range : like.ranges()) {
    range.buffer = Buffer::scratch;
    range.area = static_cast<int>(scratch_areas_.size());
    range.offset = area.count();
    area += range;
  }
  if (!area.empty()) scratch_areas_.push_back(area.count());
  return area;
}

void Schedule::add(Step step) {
  if (step.blocks.empty()) return;
  widest_step_ = std::max(widest_step_, step.blocks.count());
  stages_.back().push_back(std::move(step));
}

Schedule with_scaled_input(const Schedule& schedule) {
  Schedule scaled(schedule.parts());
  for (const int blocks : schedule.scratch_areas()) scaled.scratch(input(0, blocks));

  ScaledCopies copies(scaled);
  for_each_step(schedule, scaled, [&](Step step) {
    if (step.verb == Step::Verb::send) copies.substitute(step.blocks);
    for (Operand& source : step.sources) copies.substitute(source.blocks);
    scaled.add(std::move(step));
  });
  return scaled;
}

// Each scratch block becomes an area of its own, so that it is held no longer than it is needed.
Schedule block_by_block(const Schedule& schedule) {
  Schedule split(schedule.parts());
  std::vector<int> first_new_area;
  for (const int blocks : schedule.scratch_areas()) {
    first_new_area.push_back(static_cast<int>(split.scratch_areas().size()));
    for (int block = 0; block < blocks; ++block) split.scratch(0);
  }
  const auto alone = [&](Range block) {
    if (block.buffer == Buffer::scratch) {
      block.area = first_new_area[block.area] + std::exchange(block.offset, 0);
    }
    return Blocks(block);
  };

  for_each_step(schedule, split, [&](const Step& step) {
    std::vector<Step> steps;
    for (const Range& block : step.blocks.one_by_one()) {
      steps.push_back({step.verb, alone(block), {}, step.peers});
    }
    for (const Operand& source : step.sources) {
      const std::vector<Range> blocks = source.blocks.one_by_one();
      for (size_t nth = 0; nth < steps.size(); ++nth) {
        steps[nth].sources.push_back(source.is_message() ? source : Operand(alone(blocks[nth])));
      }
    }
    for (Step& single : steps) split.add(std::move(single));
  });
  return split;
}

}  // namespace convoke
