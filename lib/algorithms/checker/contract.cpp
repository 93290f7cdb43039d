#include "algorithms/checker/contract.hpp"

#include "base/error.hpp"

namespace convoke::checker {
namespace {

using enum Operation;

bool has_block_per_rank(Operation operation) {
  return operation != barrier && operation != broadcast && operation != allreduce &&
         operation != reduce && operation != scan;
}

RankSet ranks_below(int end) { return RankSet().set() >> (kMostRanks - end); }

}  // namespace

bool has_form(Operation operation, bool in_place) {
  return in_place ? operation != barrier && operation != alltoallv : operation != broadcast;
}

Contract::Contract(const Scenario& scenario, int size, int parts)
    : scenario_(scenario),
      size_(size),
      blocks_(has_block_per_rank(scenario.operation) ? size : parts) {
  if (parts < 1 || (parts > 1 && has_block_per_rank(scenario.operation))) {
    refuse("the buffers of {} cannot be cut into {} parts", name_of(scenario.operation), parts);
  }
}

bool Contract::has_input(int rank, int block) const {
  switch (scenario_.operation) {
    case broadcast:
    case scatter:
    case scatterv:
      return rank == scenario_.root;
    case allgather:
    case allgatherv:
    case gather:
    case gatherv:
      return block == rank;
    default:
      return true;
  }
}

bool Contract::has_output(int rank, int block) const {
  switch (scenario_.operation) {
    case broadcast:
      return rank != scenario_.root;
    case reduce:
    case gather:
    case gatherv:
      return rank == scenario_.root;
    case reduce_scatter:
    case reduce_scatterv:
    case scatter:
    case scatterv:
      return block == rank;
    default:
      return true;
  }
}

bool Contract::may_read_output(int rank, int block) const {
  return scenario_.operation == broadcast || has_output(rank, block);
}

int Contract::length_of(int rank, Range::Buffer buffer, int block) const {
  switch (scenario_.operation) {
    case alltoall:
      return 0;
    case alltoallv:
      if (buffer == Range::Buffer::input) return rank * size_ + block;
      if (buffer == Range::Buffer::output) return block * size_ + rank;
      break;
    case gatherv:
    case scatterv:
      if (rank == scenario_.root || rank == block) return block;
      break;
    default:
      return block;
  }
  refuse("cannot know the length of block {}", block);
}

bool Contract::may_join_blocks() const {
  const Operation operation = scenario_.operation;
  return operation != gatherv && operation != scatterv && operation != alltoallv;
}

void Contract::check_outcomes(std::span<const Outcome> outcomes) const {
  for (int rank = 0; rank < size_; ++rank) {
    if (scenario_.operation == barrier) {
      if (outcomes[rank].heard_from == ranks_below(size_)) continue;
      refuse("rank {} leaves the barrier before it has heard from every rank", rank);
    }
    for (int block = 0; block < blocks_; ++block) {
      if (!has_output(rank, block)) continue;
      const Value& value = outcomes[rank].output[block];
      if (!value.is_written()) refuse("rank {} never writes output({})", rank, block);
      if (reduces(scenario_.operation)) {
        check_reduced(rank, block, value);
      } else {
        check_moved(rank, block, value);
      }
      if (scenario_.operation == allreduce && value.tree != outcomes[0].output[block].tree) {
        refuse("rank {} reduces output({}) by another tree than rank 0", rank, block);
      }
    }
  }
}

void Contract::check_moved(int rank, int block, const Value& value) const {
  const Operation operation = scenario_.operation;
  const bool from_root = operation == broadcast || operation == scatter || operation == scatterv;
  const int owner = from_root ? scenario_.root : block;
  const int source = operation == alltoall || operation == alltoallv ? rank : block;
  if (value.tree != Value::input_of(owner, source).tree || value.scaled.any()) {
    refuse("rank {} has something other than rank {}'s input({}) in output({})", rank, owner,
           source, block);
  }
}

void Contract::check_reduced(int rank, int block, const Value& value) const {
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) refuse("rank {} has a result in output({}) that {}", rank, block, otherwise);
  };
  const bool is_scan = scenario_.operation == scan;
  const RankSet expected = ranks_below(is_scan ? rank + 1 : size_);
  require(value.block == block, "belongs in another block");
  require((expected & ~value.contributors).none(), "lacks a contribution");
  require(value.contributors == expected, "has a contribution too many");
  require(value.finished_by >= 0, "is not finished");
  require(!is_scan || value.finished_by == rank, "was finished with another rank's divisor");
  require(value.scaled == (scenario_.scaled ? expected : RankSet()), "is wrongly scaled");
  require(value.in_rank_order || !scenario_.in_rank_order, "is not one fold in rank order");
}

}  // namespace convoke::checker
