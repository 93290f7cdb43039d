#include "algorithms/checker/simulation.hpp"

#include <algorithm>
#include <string>

#include "base/error.hpp"

namespace convoke::checker {
namespace {

using Buffer = Range::Buffer;
using Verb = Step::Verb;

constexpr int kNone = -1;

// One block of memory.
struct Cell {
  Value value;
  int unfinished_sends = 0;
  int last_send_stage = kNone;
  bool overwritten = false;
};

struct SentBlock {
  Cell* source;  // it cannot change until the message is taken
  int length;
};

struct Message {
  size_t first_block;  // among all that have been sent
  size_t blocks;
  RankSet heard_from;
  int stage;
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
  std::vector<Cell> input, output;
  std::vector<std::vector<Cell>> scratch;  // by area
  RankSet heard_from;
  int stage = 0;
  size_t step = 0;
  bool has_operands = false;  // the step has taken its messages
  bool awaits_sends = false;
  std::vector<Value> operands;  // those of the first block, then those of the second
};

std::string name_of(const Range& block) {
  if (block.buffer == Buffer::scratch) return text("scratch({})", block.area);
  return text("{}({})", block.buffer == Buffer::input ? "input" : "output", block.first);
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
    for (const int blocks : schedule.scratch_areas()) rank.scratch.emplace_back(blocks);
    for (int block = 0; block < contract_.blocks(); ++block) {
      if (!contract_.has_input(number, block)) continue;
      cell_of(rank, {Buffer::input, block}).value = Value::input_of(number, block);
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
    const std::vector<Range> blocks = step.blocks.one_by_one();
    if (blocks.size() > 1 && !contract_.may_join_blocks()) {
      refuse("joins blocks whose lengths its peers may not know");
    }
    if (step.verb == Verb::send) {
      send(rank, blocks, step.peers);
      return true;
    }
    if (is_skipped(step)) {
      read(rank, step.sources[0].blocks.ranges()[0]);
      return true;
    }
    const auto is_being_sent = [&](const Range& block) {
      return destination(rank, block).unfinished_sends > 0;
    };
    rank.awaits_sends = blocks.size() > 1 && std::ranges::any_of(blocks, is_being_sent);
    if (rank.awaits_sends) return false;
    if (!rank.has_operands && !try_to_take_operands(rank, step, blocks)) return false;
    rank.awaits_sends = is_being_sent(blocks[0]);
    if (rank.awaits_sends) return false;

    std::span<const Value> operands = rank.operands;
    for (const Range& block : blocks) {
      Cell& cell = destination(rank, block);
      cell.value = compute(step.verb, operands.first(step.sources.size()), rank.number);
      cell.overwritten = true;
      operands = operands.subspan(step.sources.size());
    }
    rank.has_operands = false;
    return true;
  }

  bool is_skipped(const Step& step) const {
    const int index = step.blocks.ranges()[0].first;
    return contract_.in_place() && step.verb == Verb::copy && step.blocks == output(index) &&
           step.sources.size() == 1 && step.sources[0].blocks == input(index);
  }

  void send(Rank& rank, std::span<const Range> blocks, std::span<const int> peers) {
    const size_t first_block = sent_blocks_.size();
    for (const Range& block : blocks) {
      Cell& cell = read(rank, block);
      sent_blocks_.push_back({&cell, length_of(rank, block)});
      cell.last_send_stage = rank.stage;
      cell.unfinished_sends += static_cast<int>(peers.size());
    }
    RankSet named;
    for (const int peer : peers) {
      check_peer(rank, peer, named);
      const int index = static_cast<int>(messages_.size());
      messages_.push_back({first_block, blocks.size(), rank.heard_from, rank.stage});
      Queue& queue = queue_of(rank.number, peer);
      (queue.first == kNone ? queue.first : messages_[queue.last].next) = index;
      queue.last = index;
    }
  }

  bool try_to_take_operands(Rank& rank, const Step& step, std::span<const Range> targets) {
    const size_t sources = step.sources.size();
    const bool folds = step.verb == Verb::reduce || step.verb == Verb::finish;
    if (sources == 0 || (!folds && sources > 1)) refuse("gives a step {} sources", sources);
    RankSet named;
    for (const Operand& source : step.sources) {
      if (!source.is_message()) continue;
      check_peer(rank, source.peer, named);
      if (queue_of(source.peer, rank.number).first == kNone) return false;
    }

    rank.operands.resize(targets.size() * sources);
    for (size_t place = 0; place < sources; ++place) {
      const Operand& source = step.sources[place];
      const std::vector<const Cell*> cells = source.is_message()
                                                 ? take(rank, source.peer, targets)
                                                 : read_all(rank, source.blocks, targets);
      for (size_t nth = 0; nth < cells.size(); ++nth) {
        rank.operands[nth * sources + place] = cells[nth]->value;
      }
    }
    rank.has_operands = true;
    return true;
  }

  std::vector<const Cell*> take(Rank& rank, int peer, std::span<const Range> targets) {
    Queue& queue = queue_of(peer, rank.number);
    const Message& message = messages_[queue.first];
    if (message.stage + 1 != rank.stage) {
      refuse("takes a message that rank {} sent in stage {}", peer, message.stage);
    }
    if (message.blocks != targets.size()) {
      refuse("takes {} blocks from rank {}, which sent {}", targets.size(), peer, message.blocks);
    }
    std::vector<const Cell*> cells;
    for (const auto& [source, length] :
         std::span(sent_blocks_).subspan(message.first_block, message.blocks)) {
      if (length != length_of(rank, targets[cells.size()])) {
        refuse("takes a message of another length from rank {}", peer);
      }
      --source->unfinished_sends;
      cells.push_back(source);
    }
    queue.first = message.next;
    rank.heard_from |= message.heard_from;
    return cells;
  }

  std::vector<const Cell*> read_all(Rank& rank, const Blocks& blocks,
                                    std::span<const Range> targets) const {
    if (blocks.count() != std::ssize(targets)) {
      refuse("puts {} blocks in {}", blocks.count(), targets.size());
    }
    std::vector<const Cell*> cells;
    for (const Range& block : blocks.one_by_one()) {
      const Range& target = targets[cells.size()];
      const int length = length_of(rank, target);
      cells.push_back(&read(rank, block));
      if (length_of(rank, block) != length) {
        refuse("puts {} in {}, whose length may differ", name_of(block), name_of(target));
      }
    }
    return cells;
  }

  static Value compute(Verb verb, std::span<const Value> operands, int rank) {
    if (verb == Verb::copy) return operands[0];
    if (verb == Verb::scale) return operands[0].scaled_by(rank);
    Value result = Value::reduction_of(operands);
    if (verb == Verb::finish) result.finished_by = rank;
    return result;
  }

  Cell& read(Rank& rank, const Range& block) const {
    Cell& cell = cell_of(rank, block);
    if ((block.buffer == Buffer::input && !contract_.has_input(rank.number, block.first)) ||
        (block.buffer == Buffer::output && !contract_.may_read_output(rank.number, block.first))) {
      refuse("reads {}, which it does not have", name_of(block));
    }
    if (!cell.value.is_written()) refuse("reads {} before it is written", name_of(block));
    if (block.buffer == Buffer::input && cell.overwritten) {
      refuse("reads {} after its output has replaced it", name_of(block));
    }
    return cell;
  }

  Cell& destination(Rank& rank, const Range& block) const {
    Cell& cell = cell_of(rank, block);
    if (block.buffer == Buffer::input) refuse("writes {}", name_of(block));
    if (block.buffer == Buffer::output && !contract_.has_output(rank.number, block.first)) {
      refuse("writes {}, which it does not have", name_of(block));
    }
    if (cell.last_send_stage == rank.stage) {
      refuse("overwrites {} in the stage that sends it", name_of(block));
    }
    return cell;
  }

  Cell& cell_of(Rank& rank, const Range& block) const {
    const bool exists = block.first >= 0 && block.first < contract_.blocks();
    if (block.buffer == Buffer::scratch) {
      if (!exists) refuse("makes scratch like block {}, which does not exist", block.first);
      return rank.scratch.at(block.area).at(block.offset);
    }
    if (!exists) refuse("names {}, which does not exist", name_of(block));
    const bool in_own_buffer = block.buffer == Buffer::input && !contract_.in_place();
    return (in_own_buffer ? rank.input : rank.output)[block.first];
  }

  int length_of(Rank& rank, const Range& block) const {
    cell_of(rank, block);
    return contract_.length_of(rank.number, block.buffer, block.first);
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
             rank.awaits_sends ? "a peer to take the block that it would overwrite" : "a message");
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
  std::vector<SentBlock> sent_blocks_;
};

}  // namespace

std::vector<Outcome> simulate(const Contract& contract, std::span<const Schedule> schedules) {
  return Simulation(contract, schedules).run();
}

}  // namespace convoke::checker
