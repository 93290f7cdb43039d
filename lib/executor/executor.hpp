// Runs any schedule over any transport, as a pipeline of tiles. algorithms/schedule.hpp has the
// rules.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "executor/links.hpp"
#include "executor/program.hpp"
#include "executor/reduction.hpp"

namespace convoke {

// Thrown when a peer's message does not belong to the call.
struct ForeignMessage {
  int peer = 0;
  size_t expected_bytes = 0;
  std::optional<size_t> sent_bytes;  // known when only the block's length differs
};

class DeviceEngine;

// How to run a call that has memory on a GPU.
struct DeviceRun {
  DeviceEngine* engine = nullptr;
  Tiling tiling;  // set if kernels compute
};

class Executor {
 public:
  explicit Executor(Links& links) : links_(links) {}

  // The plan and the reduction must last until the call has finished. Only messages that carry the
  // same signature are accepted.
  void start(const Plan& plan, const Binding& binding, const Reduction& reduction,
             uint64_t signature) {
    program_ = &programs_[plan.serial % kPrograms];
    if (!program_->is_bound_to(plan, binding, scratch_)) bind(plan, binding, {});
    restart(reduction, signature);
  }

  // Runs the last call again, on the same memory.
  void restart(const Reduction& reduction, uint64_t signature) {
    reduction_ = &reduction;
    signature_ = signature;
    done_ = false;
    next_ = tick_ = stage_ = 0;
    serial_before_tick_ = serial_before_last_tick_ = links_.last_serial();
  }

  // The engine copies and reduces until `leave_device`.
  void start(const Plan& plan, const Binding& binding, const Reduction& reduction,
             uint64_t signature, const DeviceRun& device);
  void leave_device() { engine_ = nullptr; }

  // Does a bounded amount of work, without blocking. True if anything moved.
  bool advance();

  bool finished() const { return done_ && links_.backlog().empty(); }

  // Visits the peers whose messages the current action lacks.
  void for_each_awaited(auto visit) const {
    if (waiting_ == Waiting::not_yet) return;
    const std::span sources = program_->actions()[next_].sources;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i].is_message() && operands_[i] == nullptr) visit(sources[i].peer);
    }
  }

  // How many sources the action that is waiting has, with those that it does not lack.
  size_t sources_of_wait() const {
    return waiting_ == Waiting::not_yet ? 0 : program_->actions()[next_].sources.size();
  }

 private:
  // How the current action takes its messages. It cannot change its mind half way.
  enum class Waiting : uint8_t { not_yet, for_answer, to_place, to_borrow };

  // One tile of an action's block.
  struct Tile {
    size_t index = 0;
    size_t bytes = 0;
    std::byte* target = nullptr;
  };

  // A loop's calls seldom need binding again, even if it has a few kinds, or changes its root.
  static constexpr size_t kPrograms = 8;

  void bind(const Plan& plan, const Binding& binding, const Tiling& tiling);

  // Those that return a bool give false while they must wait.
  bool run_tick();
  bool run_only_tile();
  bool run_up_to(size_t end, size_t tile_index);
  bool run(const Action& action, const Tile& tile);
  void begin(const Action& action, const Tile& tile);
  Waiting way_to_take(const Action& action, const Tile& tile) const;
  bool place(const Action& action, const Tile& tile);
  bool borrow_all(const Action& action, const Tile& tile);
  const std::byte* take(int peer, const Action& action, const Tile& tile, std::byte* destination);
  void compute(const Action& action, const Tile& tile);

  // answers.cpp
  Lending lending_of(const Action& send, const Tile& tile) const;
  bool claim_questions(const Action& send);
  void reduce_and_answer(const Action& action, const Tile& tile);
  void send_receipts(const Action& send, const Tile& tile);
  bool take_receipt(const Action& action, const Tile& tile);

  // Messages carry the block's length too, which catches `v` counts that differ within one pair.
  Header header_of(const Action& action, const Tile& tile) const {
    return {signature_ + action.block_bytes, tile.bytes};
  }

  Links& links_;
  AlignedBuffer scratch_;
  AlignedBuffer callback_workspace_;
  std::array<Program, kPrograms> programs_;

  // The call.
  Program* program_ = programs_.data();
  const Reduction* reduction_ = nullptr;
  uint64_t signature_ = 0;
  DeviceEngine* engine_ = nullptr;

  // Where it stands.
  size_t tick_ = 0;
  size_t stage_ = 0;
  size_t next_ = 0;  // the action
  uint64_t serial_before_tick_ = 0;
  uint64_t serial_before_last_tick_ = 0;
  bool done_ = true;
  bool moved_ = false;
  Waiting waiting_ = Waiting::not_yet;
  std::vector<const void*> operands_;  // of the action; null for a message that has not come

  // The peers that the action's result is for, as long as any has lent a tile to overwrite.
  std::vector<std::byte*> claimed_;
  std::vector<int> answered_;
  std::vector<int> unanswered_;
};

}  // namespace convoke
