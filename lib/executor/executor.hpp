// Runs any schedule over any transport. Each block is cut into tiles, and the schedule's stages run
// as a pipeline: in one tick, each stage handles one tile. algorithms/schedule.hpp has the rules
// for schedules, and algorithms/tiling.hpp the order of the tiles.
//
// Sends are queued, and receives are posted a window ahead, so both move while a step waits. A step
// waits only for its own messages, and for the sends that still read its target.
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
  std::optional<size_t> sent_bytes;  // known when only the blocks' length differs
};

class DeviceEngine;

// How to run a call that has memory on a GPU.
struct DeviceRun {
  DeviceEngine* engine = nullptr;
  DeviceScratch scratch;  // set if kernels compute
};

class Executor {
 public:
  explicit Executor(Links& links)
      : links_(links), scratch_(links.receive_buffers().are_for_nics()) {}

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
    serial_before_call_ = links_.last_serial();
    done_ = false;
  }

  // Starts a call whose copies and reductions go through the GPU's engine, until `leave_device`.
  void start(const Plan& plan, const Binding& binding, const Reduction& reduction,
             uint64_t signature, const DeviceRun& device);
  void leave_device() { engine_ = nullptr; }

  // Whether the bytes of the calls that follow go into the links' counters.
  void count_traffic(bool counts) { traffic_mask_ = counts ? SIZE_MAX : 0; }

  // Does a bounded amount of work, without blocking. True if anything moved.
  bool advance();

  bool finished() const { return done_ && links_.backlog().empty(); }

  // Visits the peers whose messages the current action lacks.
  void for_each_awaited(auto visit) const {
    if (waiting_ == Waiting::not_yet) return;
    const std::span sources = program_->actions()[at_.action].sources;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i].is_message() && operands_[i] == nullptr) visit(sources[i].peer);
    }
  }

  // The number of sources of the action that is waiting, including those that have arrived. 0 if no
  // action is waiting.
  size_t sources_of_wait() const {
    return waiting_ == Waiting::not_yet ? 0 : program_->actions()[at_.action].sources.size();
  }

 private:
  // How the current action takes its messages: as the acknowledgement of an in-place reduction,
  // straight into its target, or by viewing them where they lie. Once a receive has begun, this
  // must not change.
  enum class Waiting : uint8_t { not_yet, for_in_place, to_place, to_view };

  // Where a call stands.
  struct Progress {
    size_t tick = 0;
    size_t stage = 0;
    size_t action = 0;
    size_t slice = 0;
    size_t ticks_posted = 0;  // their receives have all been posted
    bool is_in_tick = false;
    bool posted_in_part = false;  // the tick after those is partly posted; later ones must wait
  };

  // Programs are cached by plan, so that a loop seldom binds again, even if it makes a few kinds of
  // call or changes its root.
  static constexpr size_t kPrograms = 8;

  void bind(const Plan& plan, const Binding& binding, const DeviceScratch& device);

  // The order of the pieces: pipeline.cpp. Those that return a bool return false while they must
  // wait.
  bool run_pipeline();
  bool begin_tick();
  bool run_stage();
  void post_ahead();
  bool post_tick(size_t tick);
  bool post(const Action& action, const Piece& piece);
  void poll_posted();

  // Running one piece: executor.cpp. The rarer paths take the piece by value, so that its address
  // does not escape and the compiler can optimise it away in a short call.
  bool run_short();
  bool run(const Action& action, const Piece& piece);
  void send(const Action& action, const Piece& piece);
  void begin(const Action& action, const Piece& piece);
  Waiting way_to_take(const Action& action, const Piece& piece) const;
  bool may_write(const Action& action, size_t tile) const;
  bool take_messages(const Action& action, const Piece& piece);
  void compute(const Action& action, const Piece& piece);
  void compute_joined(const Action& action, Piece piece);
  const std::byte* pack(const Action& send, Piece piece);
  void apply(Step::Verb verb, std::byte* target, std::span<const void* const> operands,
             size_t bytes);
  ForeignMessage explain(int peer, const UnexpectedHeader& headers) const;

  // Reducing into a peer's buffer: in_place_reduction.cpp.
  ZeroCopy zero_copy_of(const Action& send, Piece piece) const;
  bool begin_in_place(const Action& send);
  void reduce_in_place(const Action& action, Piece piece);
  void send_in_place_acks(const Message& result);
  bool take_in_place_ack(const Action& action, Piece piece);

  // The tag includes the blocks' length, so that two ranks that disagree on a count in a `v`
  // collective see a mismatch.
  Header header_of(const Action& action, const Piece& piece) const {
    return {signature_ + action.bytes, piece.bytes};
  }

  Links& links_;
  Scratch scratch_;
  AlignedBuffer callback_workspace_;
  std::array<Program, kPrograms> programs_;

  // The call.
  Program* program_ = programs_.data();
  const Reduction* reduction_ = nullptr;
  uint64_t signature_ = 0;
  uint64_t serial_before_call_ = 0;
  DeviceEngine* engine_ = nullptr;
  size_t traffic_mask_ = SIZE_MAX;

  Progress at_;  // back at the start once a call has ended
  bool done_ = true;
  bool moved_ = false;
  Waiting waiting_ = Waiting::not_yet;
  std::vector<const void*> operands_;  // of the action; null for a message that has not come

  // During an in-place reduction: the peers' tiles that the result overwrites, the peers that own
  // them, and the peers that get the result as an ordinary message.
  std::vector<std::byte*> peer_targets_;
  std::vector<int> in_place_peers_;
  std::vector<int> copied_peers_;
};

}  // namespace convoke
