#include "algorithms/axes/rounds.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace convoke::axes {
namespace {

// Finds the batch that goes with some hops of one round, and starts it if it is new.
class BatchFinder {
 public:
  Batch& find(std::span<const Hop> hops, std::vector<Batch>& batches) {
    const Hop& hop = hops.front();
    const auto [found, is_new] =
        places_.try_emplace({hop.round, hop.peer, hop.tree}, batches.size());
    if (is_new) {
      Batch& batch = batches.emplace_back();
      for (const Hop& each : hops) batch.peers.push_back(each.peer);
    }
    return batches[found->second];
  }

 private:
  std::map<std::tuple<int, int, uint64_t>, size_t> places_;
};

}  // namespace

std::vector<Round> rounds_of(const Forest& forest) {
  std::vector<Round> rounds(forest.rounds);
  for (Round& round : std::span(rounds).first(forest.near_rounds)) round.reach = Reach::near;
  BatchFinder upwards;
  BatchFinder downwards;
  for (int block = 0; block < std::ssize(forest.branches); ++block) {
    const auto& [parent, children] = forest.branches[block];
    if (parent)
      upwards.find({&*parent, 1}, rounds[parent->round].with_parents).blocks.push_back(block);

    for (auto first = children.begin(); first != children.end();) {
      const int round = first->round;
      const auto end =
          std::find_if(first, children.end(), [&](Hop hop) { return hop.round != round; });
      Batch& batch = downwards.find({first, end}, rounds[round].with_children);
      batch.blocks.push_back(block);
      batch.is_at_top = batch.is_at_top && !parent;
      batch.is_last = batch.is_last && end == children.end();
      first = end;
    }
  }
  return rounds;
}

}  // namespace convoke::axes
