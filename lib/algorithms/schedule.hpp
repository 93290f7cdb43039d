// A schedule is one rank's part in an algorithm: a list of steps over blocks (blocks.hpp). It holds
// no sizes or addresses, so one schedule serves every count and type.
//
// Steps run in order, and are grouped into stages. The rules, which checker/ enforces:
// - The blocks of one send form one message. One step of the peer's next stage takes it whole.
// - A rank takes a peer's messages in the order in which the peer sent them.
// - A send does not wait, so its blocks must not change until the peer has taken the message.
// - A step that overwrites such blocks therefore waits for the peer. If it writes one block, it
//   takes its own messages before it waits, so two ranks can swap a block in place. If it writes
//   several, it waits first.
//
// The executor cuts blocks into tiles, and runs each stage a few tiles behind the one before, so
// that every schedule is a pipeline. See tiling.hpp.
#pragma once

#include <cstdint>
#include <vector>

#include "algorithms/blocks.hpp"

namespace convoke {

// What a step reads: some of this rank's blocks, or a peer's message.
struct Operand {
  Operand(Blocks blocks) : blocks(std::move(blocks)) {}

  bool is_message() const { return peer >= 0; }

  Blocks blocks;
  int peer = -1;
};

using Operands = std::vector<Operand>;

inline Operand from(int peer) {
  Operand message(Blocks{});
  message.peer = peer;
  return message;
}

// A step works block by block: its nth block is computed from the nth block of each source.
struct Step {
  enum class Verb : uint8_t {
    send,    // `blocks` to `peers`
    copy,    // the one source to `blocks`
    reduce,  // the sources, in order, to `blocks`
    finish,  // a reduce whose result has every contribution, so an average divides here
    scale,   // the one source, times this rank's factor, to `blocks`
  };

  Verb verb = Verb::send;
  Blocks blocks;
  Operands sources;  // at most one message from each peer
  std::vector<int> peers;
};

using Stage = std::vector<Step>;

// Whether a stage's messages may cross the group's slowest links (far) or never do (near). The
// executor allows a whole window's delay only for the far ones.
enum class Reach : uint8_t { near, far };

class Schedule {
 public:
  explicit Schedule(int parts = 1) : parts_(parts) {}

  // New blocks, each as long as its counterpart in `like`. They form one scratch area.
  Blocks scratch(const Blocks& like);
  Blocks scratch(int like) { return scratch(input(like)); }

  // Sending to several peers takes one write in shared memory, and a send for each on a network.
  void send(Blocks blocks, std::vector<int> peers) {
    if (!peers.empty()) add({Step::Verb::send, std::move(blocks), {}, std::move(peers)});
  }
  void send(Blocks blocks, int peer) { send(std::move(blocks), std::vector{peer}); }
  void receive(Blocks blocks, int peer) { copy(std::move(blocks), from(peer)); }
  void copy(Blocks to, Operand source) {
    add({Step::Verb::copy, std::move(to), {std::move(source)}});
  }
  void reduce(Blocks to, Operands sources) {
    add({Step::Verb::reduce, std::move(to), std::move(sources)});
  }
  void finish(Blocks to, Operands sources) {
    add({Step::Verb::finish, std::move(to), std::move(sources)});
  }

  // A step without blocks is left out.
  void add(Step step);

  // Ends the stage: the steps that follow receive what has been sent in it. `reach` describes the
  // stage that ends, and must be the same on every rank.
  void next_stage(Reach reach = Reach::far) {
    stages_.emplace_back();
    far_stages_before_.push_back(far_stages_before_.back() + (reach == Reach::far ? 1 : 0));
  }
  size_t far_stages_before(size_t stage) const { return far_stages_before_[stage]; }

  int parts() const { return parts_; }
  const std::vector<Stage>& stages() const { return stages_; }

  // The number of blocks in each scratch area.
  const std::vector<int>& scratch_areas() const { return scratch_areas_; }

  // The most blocks of any step.
  int widest_step() const { return widest_step_; }

 private:
  int parts_;
  int widest_step_ = 0;
  std::vector<Stage> stages_{1};
  std::vector<size_t> far_stages_before_{0};
  std::vector<int> scratch_areas_;
};

// For a pre-scaled sum: the same schedule, reading a scaled copy in place of each input block.
Schedule with_scaled_input(const Schedule& schedule);

// The same schedule with a step for each block, for calls whose blocks are too long to share a
// message.
Schedule block_by_block(const Schedule& schedule);

}  // namespace convoke
