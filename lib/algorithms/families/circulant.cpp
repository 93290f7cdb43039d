// Träff, "Optimal, Non-pipelined Reduce-scatter and Allreduce Algorithms" (2024). For any p, each
// phase takes ⌈log₂ p⌉ rounds, and each rank sends and receives p − 1 blocks.
#include <algorithm>
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

// partial[i] is bound for the rank i ahead. Each round passes the further half of them to the rank
// `skip` ahead, for which they are the nearer half.
void reduce_scatter(Schedule& s, Position at, Block result) {
  std::vector<Block> partial(at.size);
  for (int i = 0; i < at.size; ++i) partial[i] = input(at.ahead(i));

  for (int held = at.size; held > 1;) {
    const int skip = (held + 1) / 2;
    for (int i = skip; i < held; ++i) s.send(partial[i], at.ahead(skip));
    s.next_stage();
    for (int i = 0; i < held - skip; ++i) {
      const std::vector sources{partial[i], from(at.behind(skip))};
      if (skip == 1) {
        s.finish(result, sources);
      } else {
        if (partial[i].kind == Operand::Kind::input) partial[i] = s.scratch(at.ahead(i));
        s.reduce(partial[i], sources);
      }
    }
    held = skip;
  }
  if (at.size == 1) s.finish(result, {partial[0]});
}

// The same rounds, backwards.
void allgather(Schedule& s, Position at) { allgather_by_skips(s, at, halving_skips(at.size)); }

Work reduce_scatter_work(int size) {
  Work work = allgather_by_skips_work(size);
  work.staged = size - 2;
  work.tiles_held = 2 * size;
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
  const auto lacks = [&](int rank, int block) {
    return has == nullptr || !has({rank, at.size, at.root}, block);
  };
  for (size_t round = 0; round + 1 < skips.size(); ++round) {
    const int skip = skips[round];
    const int blocks = skips[round + 1] - skip;
    for (int i = 0; i < blocks; ++i) {
      const int block = at.ahead(i);
      if (lacks(at.behind(skip), block)) s.send(output(block), at.behind(skip));
    }
    s.next_stage();
    for (int i = 0; i < blocks; ++i) {
      const int block = at.ahead(skip + i);
      if (lacks(at.rank, block)) s.receive(output(block), at.ahead(skip));
    }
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
