// Träff, "Optimal, Non-pipelined Reduce-scatter and Allreduce Algorithms" (2024). For any p, each
// phase takes ⌈log₂ p⌉ rounds, and each rank sends and receives p − 1 blocks.
#include <algorithm>
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// The nth partial result is bound for the rank n ahead. Each round passes the further half of them
// to the rank `skip` ahead, for which they are the nearer half.
void reduce_scatter(Schedule& s, Position at, const Blocks& result) {
  Blocks partial = input(0, at.size).starting_at(at.rank);
  while (partial.count() > 1) {
    const int passed = partial.count() / 2;
    const int skip = partial.count() - passed;
    s.send(partial.part(skip, passed), at.ahead(skip));
    s.next_stage();
    const Blocks nearer = partial.part(0, passed);
    if (skip == 1) return s.finish(result, {nearer, from(at.behind(skip))});
    const Blocks sums = s.scratch(nearer);
    s.reduce(sums, {nearer, from(at.behind(skip))});
    partial = sums + partial.part(passed, skip - passed);
  }
  s.finish(result, {partial});
}

// The same rounds, backwards.
void allgather(Schedule& s, Position at) { allgather_by_skips(s, at, halving_skips(at.size)); }

Work reduce_scatter_work(int size) {
  Work work = allgather_by_skips_work(size);
  work.staged = size - 2;
  work.tiles_held = 3 * size;
  return work;
}

}  // namespace

std::vector<int> halving_skips(int size) {
  std::vector skips{size};
  while (skips.back() > 1) skips.push_back((skips.back() + 1) / 2);
  std::reverse(skips.begin(), skips.end());
  return skips;
}

void allgather_by_skips(Schedule& s, Position at, const std::vector<int>& skips,
                        bool (*has)(Position at, int block)) {
  // Of the blocks of `count` ranks round the circle from `first`, those that `rank` needs.
  const auto lacked_by = [&](int rank, int first, int count) {
    Blocks wanted = output(0, at.size).starting_at(first).part(0, count);
    if (has == nullptr) return wanted;
    Blocks lacked;
    for (const Range& block : wanted.one_by_one()) {
      if (!has({rank, at.size, at.root}, block.first)) lacked += block;
    }
    return lacked;
  };
  for (size_t round = 0; round + 1 < skips.size(); ++round) {
    const int skip = skips[round];
    const int count = skips[round + 1] - skip;
    s.send(lacked_by(at.behind(skip), at.rank, count), at.behind(skip));
    s.next_stage();
    s.receive(lacked_by(at.rank, at.ahead(skip), count), at.ahead(skip));
  }
}

Work allgather_by_skips_work(int size) {
  const int rounds = ceil_log2(size);
  return {.rounds = rounds, .exchanges = rounds, .sent = size - 1, .received = size - 1};
}

std::span<const Algorithm> circulant_family() {
  constexpr std::string_view kName = "circulant";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allreduce, allreduce_by<reduce_scatter, allgather>, false,
       work_of<reduce_scatter_work, allgather_by_skips_work>},
      {kName, Operation::reduce, reduce_by<reduce_scatter, binomial_gather>, false,
       work_of<reduce_scatter_work, binomial_gather_work>},
      {kName, Operation::reduce_scatter, reduce_scatter_by<reduce_scatter>, false,
       reduce_scatter_work},
      {kName, Operation::reduce_scatterv, reduce_scatter_by<reduce_scatter>, false,
       reduce_scatter_work},
      {kName, Operation::allgather, allgather_by<allgather>, true, allgather_by_skips_work},
      {kName, Operation::allgatherv, allgather_by<allgather>, true, allgather_by_skips_work},
  });
  return kFamily;
}

}  // namespace convoke
