// Runs any schedule over any transport, as a pipeline of tiles. algorithms/schedule.hpp has the
// rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "executor/binding.hpp"
#include "executor/links.hpp"
#include "executor/plan.hpp"
#include "executor/reduction.hpp"

namespace convoke {

// Thrown when a peer's message does not belong to the call.
struct ForeignMessage {
  int peer = 0;
  size_t expected_bytes = 0;
  std::optional<size_t> sent_bytes;  // known when only the block's length differs
};

class Executor {
 public:
  explicit Executor(Links& links) : links_(links) {}

  // The arguments must last until the call has finished. Only messages that carry the same
  // signature are accepted.
  void start(const Plan& plan, Binding& binding, const Reduction& reduction, uint64_t signature);

  // Does a bounded amount of work, without blocking. True if anything moved.
  bool advance();

  bool finished() const { return tick_ == ticks_ && links_.backlog().empty(); }

  // Visits the peers whose messages the current step lacks.
  void for_each_awaited(auto visit) const {
    for (const size_t source : missing_) {
      visit(plan_->schedule.stages()[stage_][step_].sources[source].index);
    }
  }

 private:
  // The tile of the current step's blocks.
  struct Tile {
    size_t index = 0;
    size_t bytes = 0;
    size_t block_bytes = 0;
    std::byte* target = nullptr;
  };

  bool run_tick();
  bool run(const Step& step);
  bool locate_tile(const Step& step);
  std::byte* address_of(Block block) const;
  void begin_step(const Step& step);
  bool take_message(const Step& step, size_t source);
  void compute(const Step& step);

  // Messages carry the block's length too, which catches `v` counts that differ within one pair.
  Header header() const { return {signature_ + tile_.block_bytes, tile_.bytes}; }

  Links& links_;
  AlignedBuffer scratch_;
  AlignedBuffer callback_workspace_;

  // The call.
  const Plan* plan_ = nullptr;
  const Binding* binding_ = nullptr;
  const Reduction* reduction_ = nullptr;
  uint64_t signature_ = 0;
  size_t tile_bytes_ = 0;
  size_t tiles_ = 0;
  size_t ticks_ = 0;
  std::byte* slots_ = nullptr;
  size_t slot_bytes_ = 0;

  // Where it stands.
  size_t tick_ = 0;
  size_t stage_ = 0;
  size_t step_ = 0;
  uint64_t serial_before_tick_ = 0;
  uint64_t serial_before_last_tick_ = 0;
  bool moved_ = false;

  // The step that has begun.
  bool in_step_ = false;
  bool placing_ = false;  // its one message goes straight to the target
  Tile tile_;
  std::vector<const void*> sources_;
  std::vector<size_t> missing_;  // the sources whose messages have not come
};

}  // namespace convoke
