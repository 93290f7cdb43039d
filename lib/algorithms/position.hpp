#pragma once

#include <numeric>
#include <vector>

namespace convoke {

class Shape;

// A rank's place in a call, with the arithmetic that algorithms use to find its peers.
struct Position {
  // Ranks are counted round a ring. A distance is from 0 to `size`.
  int ahead(int distance) const { return (rank + distance) % size; }
  int behind(int distance) const { return (rank + size - distance) % size; }

  // Trees number their nodes round the ring, from 0 at the root.
  int node() const { return behind(root); }
  int rank_of(int node) const { return (root + node) % size; }
  bool is_root() const { return rank == root; }

  std::vector<int> everyone() const {
    std::vector<int> ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }

  // Each rank's list starts with its own neighbour, so that they do not all send to rank 0 at once.
  std::vector<int> others() const {
    std::vector<int> ranks;
    ranks.reserve(size - 1);
    for (int distance = 1; distance < size; ++distance) ranks.push_back(ahead(distance));
    return ranks;
  }

  // A round-robin pairing: over `size` rounds, each rank is paired once with every rank, itself
  // included. If a's partner is b, then b's is a.
  int partner(int round) const { return (round + size - rank) % size; }

  int rank = 0;
  int size = 1;
  int root = 0;
  const Shape* shape = nullptr;  // null: each rank has a host of its own
};

}  // namespace convoke
