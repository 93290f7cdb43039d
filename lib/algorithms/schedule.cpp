#include "algorithms/schedule.hpp"

#include <cstddef>
#include <unordered_map>

namespace convoke {
namespace {

// Makes each scaled copy just before it is first read. A copy that a stage does not read is
// forgotten, because making it again takes less memory than keeping it for every tile in flight.
class ScaledCopies {
 public:
  explicit ScaledCopies(Schedule& schedule) : schedule_(schedule) {}

  void substitute(Operand& operand) {
    if (operand.kind != Operand::Kind::input) return;
    const size_t stage = schedule_.stages().size();
    const auto [entry, is_new] = copies_.try_emplace(operand.index);
    Copy& copy = entry->second;
    if (is_new || copy.last_stage + 1 < stage) {
      copy.block = schedule_.scratch(operand.index);
      schedule_.add({Step::Verb::scale, copy.block, {operand}, {}});
    }
    copy.last_stage = stage;
    operand = copy.block;
  }

 private:
  struct Copy {
    Block block;
    size_t last_stage = 0;
  };

  Schedule& schedule_;
  std::unordered_map<int, Copy> copies_;
};

}  // namespace

Schedule with_scaled_input(const Schedule& schedule) {
  Schedule scaled(schedule.parts());
  for (const int like : schedule.scratch_like()) scaled.scratch(like);

  ScaledCopies copies(scaled);
  for (const Stage& stage : schedule.stages()) {
    if (&stage != &schedule.stages().front()) scaled.next_stage();
    for (Step step : stage) {
      if (step.verb == Step::Verb::send) copies.substitute(step.block);
      for (Operand& source : step.sources) copies.substitute(source);
      scaled.add(std::move(step));
    }
  }
  return scaled;
}

}  // namespace convoke
