#include "algorithms/checker/simulation.hpp"

#include <string>

#include "base/error.hpp"

namespace convoke::checker {
namespace {

using Kind = Operand::Kind;
using Verb = Step::Verb;

constexpr int kNone = -1;

// One block of memory.
struct Cell {
  Value value;
  int unfinished_sends = 0;
  int last_send_stage = kNone;
  bool overwritten = false;
};

struct Message {
  Cell* source;  // it cannot change until the message is taken
  RankSet heard_from;
  int stage;
  int length;
  int next = kNone;  // in its queue
};

struct Queue {
  int first = kNone;
  int last = kNone;
};

struct Rank {
  bool is_done() const { return stage == static_cast<int>(schedule->stages().size()); }

  int number;
  const Schedule* schedule;
  std::vector<Cell> input, output, scratch;
  RankSet heard_from;
  int stage = 0;
  size_t step = 0;
  bool has_operands = false;  // the step has taken its messages, and waits to write
  std::vector<Value> operands;
};

std::string name_of(Block block) {
  const char* buffer = block.kind == Kind::input    ? "input"
                       : block.kind == Kind::output ? "output"
                                                    : "scratch";
  return text("{}({})", buffer, block.index);
}

class Simulation {
 public:
  Simulation(const Contract& contract, std::span<const Schedule> schedules)
      : contract_(contract), size_(static_cast<int>(schedules.size())), queues_(size_ * size_) {
    ranks_.reserve(size_);
    for (int number = 0; number < size_; ++number) add_rank(number, schedules[number]);
  }

  std::vector<Outcome> run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Rank& rank : ranks_) moved |= advance(rank);
    }
    check_all_is_done();

    std::vector<Outcome> outcomes(size_);
    for (const Rank& rank : ranks_) {
      outcomes[rank.number].heard_from = rank.heard_from;
      for (const Cell& cell : rank.output) outcomes[rank.number].output.push_back(cell.value);
    }
    return outcomes;
  }

 private:
  void add_rank(int number, const Schedule& schedule) {
    Rank& rank = ranks_.emplace_back(Rank{.number = number, .schedule = &schedule});
    rank.heard_from.set(number);
    rank.input.resize(contract_.in_place() ? 0 : contract_.blocks());
    rank.output.resize(contract_.blocks());
    rank.scratch.resize(schedule.scratch_like().size());
    for (int block = 0; block < contract_.blocks(); ++block) {
      if (!contract_.has_input(number, block)) continue;
      cell_of(rank, input(block)).value = Value::input_of(number, block);
    }
  }

  // Runs steps until one must wait. Says whether anything happened.
  bool advance(Rank& rank) try {
    bool moved = false;
    while (!rank.is_done()) {
      const Stage& stage = rank.schedule->stages()[rank.stage];
      if (rank.step == stage.size()) {
        ++rank.stage;
        rank.step = 0;
        continue;
      }
      const bool had_operands = rank.has_operands;
      if (!try_step(rank, stage[rank.step])) return moved || rank.has_operands != had_operands;
      ++rank.step;
      moved = true;
    }
    return moved;
  } catch (const Error& error) {
    refuse("rank {} {}, in stage {}", rank.number, error.message, rank.stage);
  }

  bool try_step(Rank& rank, const Step& step) {
    if (step.verb == Verb::send) {
      send(rank, step);
      return true;
    }
    if (is_skipped(step)) {
      read(rank, step.sources[0]);
      return true;
    }
    if (!rank.has_operands && !try_to_take_operands(rank, step)) return false;

    Cell& cell = destination(rank, step.block);
    if (cell.unfinished_sends > 0) return false;
    cell.value = compute(step.verb, rank);
    cell.overwritten = true;
    rank.has_operands = false;
    return true;
  }

  bool is_skipped(const Step& step) const {
    return contract_.in_place() && step.verb == Verb::copy && step.block.kind == Kind::output &&
           step.sources.size() == 1 && step.sources[0] == input(step.block.index);
  }

  void send(Rank& rank, const Step& step) {
    Cell& cell = read(rank, step.block);
    const int length = length_of(rank, step.block);
    cell.last_send_stage = rank.stage;
    RankSet named;
    for (const int peer : step.peers) {
      check_peer(rank, peer, named);
      const int index = static_cast<int>(messages_.size());
      messages_.push_back({&cell, rank.heard_from, rank.stage, length});
      Queue& queue = queue_of(rank.number, peer);
      (queue.first == kNone ? queue.first : messages_[queue.last].next) = index;
      queue.last = index;
      ++cell.unfinished_sends;
    }
  }

  bool try_to_take_operands(Rank& rank, const Step& step) {
    const bool folds = step.verb == Verb::reduce || step.verb == Verb::finish;
    if (step.sources.empty() || (!folds && step.sources.size() > 1)) {
      refuse("gives a step {} sources", step.sources.size());
    }
    RankSet named;
    for (const Operand source : step.sources) {
      if (source.kind != Kind::message) continue;
      check_peer(rank, source.index, named);
      if (queue_of(source.index, rank.number).first == kNone) return false;
    }

    const int length = length_of(rank, step.block);
    rank.operands.clear();
    for (const Operand source : step.sources) {
      if (source.kind == Kind::message) {
        rank.operands.push_back(take(rank, source.index, length));
        continue;
      }
      rank.operands.push_back(read(rank, source).value);
      if (length_of(rank, source) != length) {
        refuse("puts {} in {}, whose length may differ", name_of(source), name_of(step.block));
      }
    }
    rank.has_operands = true;
    return true;
  }

  const Value& take(Rank& rank, int peer, int length) {
    Queue& queue = queue_of(peer, rank.number);
    const Message& message = messages_[queue.first];
    if (message.stage + 1 != rank.stage) {
      refuse("takes a message that rank {} sent in stage {}", peer, message.stage);
    }
    if (message.length != length) refuse("takes a message of another length from rank {}", peer);
    queue.first = message.next;
    --message.source->unfinished_sends;
    rank.heard_from |= message.heard_from;
    return message.source->value;
  }

  static Value compute(Verb verb, const Rank& rank) {
    if (verb == Verb::copy) return rank.operands[0];
    if (verb == Verb::scale) return rank.operands[0].scaled_by(rank.number);
    Value result = Value::reduction_of(rank.operands);
    if (verb == Verb::finish) result.finished_by = rank.number;
    return result;
  }

  Cell& read(Rank& rank, Block block) const {
    Cell& cell = cell_of(rank, block);
    if ((block.kind == Kind::input && !contract_.has_input(rank.number, block.index)) ||
        (block.kind == Kind::output && !contract_.may_read_output(rank.number, block.index))) {
      refuse("reads {}, which it does not have", name_of(block));
    }
    if (!cell.value.is_written()) refuse("reads {} before it is written", name_of(block));
    if (block.kind == Kind::input && cell.overwritten) {
      refuse("reads {} after its output has replaced it", name_of(block));
    }
    return cell;
  }

  Cell& destination(Rank& rank, Block block) const {
    Cell& cell = cell_of(rank, block);
    if (block.kind == Kind::input) refuse("writes {}", name_of(block));
    if (block.kind == Kind::output && !contract_.has_output(rank.number, block.index)) {
      refuse("writes {}, which it does not have", name_of(block));
    }
    if (cell.last_send_stage == rank.stage) {
      refuse("overwrites {} in the stage that sends it", name_of(block));
    }
    return cell;
  }

  Cell& cell_of(Rank& rank, Block block) const {
    if (block.kind == Kind::message) refuse("uses a message as a block");
    const bool in_own_buffer = block.kind == Kind::input && !contract_.in_place();
    std::vector<Cell>& cells = block.kind == Kind::scratch ? rank.scratch
                               : in_own_buffer             ? rank.input
                                                           : rank.output;
    if (block.index < 0 || block.index >= static_cast<int>(cells.size())) {
      refuse("names {}, which does not exist", name_of(block));
    }
    return cells[block.index];
  }

  int length_of(Rank& rank, Block block) const {
    cell_of(rank, block);
    const int like =
        block.kind == Kind::scratch ? rank.schedule->scratch_like()[block.index] : block.index;
    if (like < 0 || like >= contract_.blocks())
      refuse("makes scratch like block {}, which does not exist", like);
    return contract_.length_of(rank.number, block.kind, like);
  }

  void check_peer(const Rank& rank, int peer, RankSet& named) const {
    if (peer < 0 || peer >= size_ || peer == rank.number) refuse("has no peer {}", peer);
    if (named.test(peer)) refuse("names rank {} twice in one step", peer);
    named.set(peer);
  }

  void check_all_is_done() {
    for (const Rank& rank : ranks_) {
      if (rank.is_done()) continue;
      refuse("rank {} is deadlocked in stage {}, waiting for {}", rank.number, rank.stage,
             rank.has_operands ? "a peer to take the block that it would overwrite" : "a message");
    }
    for (int pair = 0; pair < size_ * size_; ++pair) {
      if (queues_[pair].first == kNone) continue;
      refuse("rank {} never takes a message from rank {}", pair % size_, pair / size_);
    }
  }

  Queue& queue_of(int sender, int receiver) { return queues_[sender * size_ + receiver]; }

  const Contract& contract_;
  int size_;
  std::vector<Rank> ranks_;
  std::vector<Queue> queues_;
  std::vector<Message> messages_;
};

}  // namespace

std::vector<Outcome> simulate(const Contract& contract, std::span<const Schedule> schedules) {
  return Simulation(contract, schedules).run();
}

}  // namespace convoke::checker
