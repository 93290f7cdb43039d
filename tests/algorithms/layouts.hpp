// Layouts to plan for, and what their schedules send.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "algorithms/decision.hpp"

namespace convoke::test {

inline Layout hosts(int count, int ranks_each) {
  Layout layout;
  for (int rank = 0; rank < count * ranks_each; ++rank)
    layout.host_of_rank.push_back(rank / ranks_each);
  return layout;
}

inline Layout in_racks(Layout layout, int hosts_each) {
  for (const int host : layout.host_of_rank) layout.rack_of_rank.push_back(host / hosts_each);
  return layout;
}

inline Layout in_sites(Layout layout, int hosts_each) {
  for (const int host : layout.host_of_rank) layout.site_of_rank.push_back(host / hosts_each);
  return layout;
}

inline Layout in_numa_nodes(Layout layout, int ranks_each) {
  for (int rank = 0; rank < layout.size(); ++rank)
    layout.numa_node_of_rank.push_back(rank / ranks_each);
  return layout;
}

inline int places_in(const std::vector<int>& shape) {
  return std::reduce(shape.begin(), shape.end(), 1, std::multiplies());
}

// A host at each of these places.
inline Layout on_torus(const std::vector<int>& shape, const std::vector<int>& places,
                       int ranks_each = 1) {
  Layout layout = hosts(static_cast<int>(places.size()), ranks_each);
  layout.torus_shape = shape;
  for (const int host : layout.host_of_rank) layout.torus_place_of_rank.push_back(places[host]);
  return layout;
}

inline Layout torus(const std::vector<int>& shape, int ranks_each = 1) {
  std::vector<int> places(places_in(shape));
  std::iota(places.begin(), places.end(), 0);
  return on_torus(shape, places, ranks_each);
}

// The same ranks, numbered at random.
inline Layout shuffled(Layout layout, std::mt19937& random) {
  const auto seed = random();
  for (std::vector<int>* fact :
       {&layout.host_of_rank, &layout.numa_node_of_rank, &layout.rack_of_rank, &layout.site_of_rank,
        &layout.torus_place_of_rank}) {
    std::shuffle(fact->begin(), fact->end(), std::mt19937(seed));
  }
  return layout;
}

// The way of every block in one call.
struct Messages {
  Messages(const Algorithm& algorithm, const Shape& shape, int root = 0) {
    for (int rank = 0; rank < shape.size(); ++rank) {
      const Schedule schedule = algorithm.schedule({rank, shape.size(), root, &shape});
      parts = schedule.parts();
      rounds = static_cast<int>(schedule.stages().size()) - 1;
      for (const Stage& stage : schedule.stages()) {
        for (const Step& step : stage) {
          for (const int peer : step.peers)
            ends.insert(ends.end(), step.blocks.count(), {rank, peer});
        }
      }
    }
  }

  // The most blocks that any group sends to, or receives from, the others.
  int most_crossing(const std::vector<int>& group_of_rank) const {
    std::vector<int> sent(std::ranges::max(group_of_rank) + 1);
    std::vector<int> received = sent;
    for (const auto& [sender, receiver] : ends) {
      if (group_of_rank[sender] == group_of_rank[receiver]) continue;
      ++sent[group_of_rank[sender]];
      ++received[group_of_rank[receiver]];
    }
    return std::max(std::ranges::max(sent), std::ranges::max(received));
  }

  std::vector<std::pair<int, int>> ends;  // sender and receiver
  int parts = 1;
  int rounds = 0;
};

}  // namespace convoke::test
