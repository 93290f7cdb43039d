// A schedule is one rank's part in an algorithm: steps over blocks, with no sizes or addresses.
//
// Steps run in order, and are grouped into stages. A message sent in one stage is received in the
// next, and two ranks send and receive their messages in the same order. A send does not wait; its
// block must be left alone until the peer has taken the message, so a step that overwrites the
// block first takes its own messages and then waits for that.
//
// The executor cuts blocks into tiles and runs stage s of tile t at tick s + t, so that every
// schedule is a pipeline and its messages have a whole tick to travel.
#pragma once

#include <cstdint>
#include <vector>

namespace convoke {

// In operations with a block for each rank, a block's index is that rank: an allgather's whole
// input is input(rank), and a reduce-scatter's whole output is output(rank). In the others the
// buffers are cut into Schedule::parts() blocks. A call in place makes input(i) and output(i) the
// same memory, as a broadcast always does. A schedule must allow for that, and never writes input.
struct Operand {
  enum class Kind : uint8_t { input, output, scratch, message };

  bool operator==(const Operand&) const = default;

  Kind kind = Kind::input;
  int index = 0;  // the block's index, or the rank that sends the message
};

using Block = Operand;  // one that is not a message

constexpr Block input(int index) { return {Operand::Kind::input, index}; }
constexpr Block output(int index) { return {Operand::Kind::output, index}; }
constexpr Operand from(int peer) { return {Operand::Kind::message, peer}; }

struct Step {
  enum class Verb : uint8_t {
    send,    // `block` to `peers`
    copy,    // the one source to `block`
    reduce,  // the sources, in order, to `block`
    finish,  // a reduce whose result has every contribution, so an average divides here
    scale,   // the one source, times this rank's factor, to `block`
  };

  Verb verb = Verb::send;
  Block block;
  std::vector<Operand> sources;  // at most one message from each peer
  std::vector<int> peers;
};

using Stage = std::vector<Step>;

class Schedule {
 public:
  explicit Schedule(int parts = 1) : parts_(parts) {}

  // A new block that is as long as the blocks with index `like`.
  Block scratch(int like) {
    scratch_like_.push_back(like);
    return {Operand::Kind::scratch, static_cast<int>(scratch_like_.size()) - 1};
  }

  // Several peers are one write in shared memory, and several sends on a network.
  void send(Block block, std::vector<int> peers) {
    if (!peers.empty()) add({Step::Verb::send, block, {}, std::move(peers)});
  }
  void send(Block block, int peer) { send(block, std::vector{peer}); }
  void receive(Block block, int peer) { copy(block, from(peer)); }
  void copy(Block to, Operand source) { add({Step::Verb::copy, to, {source}, {}}); }
  void reduce(Block to, std::vector<Operand> sources) {
    add({Step::Verb::reduce, to, std::move(sources), {}});
  }
  void finish(Block to, std::vector<Operand> sources) {
    add({Step::Verb::finish, to, std::move(sources), {}});
  }
  void add(Step step) { stages_.back().push_back(std::move(step)); }

  // What has been sent so far is received by the steps that follow.
  void next_stage() { stages_.emplace_back(); }

  int parts() const { return parts_; }
  const std::vector<Stage>& stages() const { return stages_; }
  const std::vector<int>& scratch_like() const { return scratch_like_; }

 private:
  int parts_;
  std::vector<Stage> stages_{1};
  std::vector<int> scratch_like_;
};

// The same schedule, reading a scaled copy of each input block in the block's place.
Schedule with_scaled_input(const Schedule& schedule);

}  // namespace convoke
