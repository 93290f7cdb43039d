// Chooses each call's algorithm. Every rank must choose alike, so the choice uses only facts that
// all ranks share, and only integer arithmetic.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/work.hpp"

namespace convoke {

// A communicator's shape.
struct Layout {
  std::vector<int> host_of_rank;  // hosts are numbered from 0, in the order of their first ranks
  bool shared_memory = true;      // every rank allows it
  bool crowded = false;           // on some host, the job has more ranks than CPUs
};

class DecisionTable {
 public:
  // `preferred` is CONVOKE_ALGORITHM. It is used wherever it can serve the call.
  DecisionTable(const Layout& layout, std::string_view preferred);

  // `bytes` is the call's count times the element size. That is the total in allgatherv and
  // reduce-scatterv, and 0 in the `v` forms whose counts the ranks do not share.
  const Algorithm& choose(Operation operation, uint64_t bytes, bool in_rank_order) const {
    const Range* range = ranges_[static_cast<size_t>(operation)][in_rank_order ? 1 : 0].data();
    while (bytes > range->most_bytes) ++range;
    return *range->algorithm;
  }

  // The size of the pieces that blocks are cut into: a multiple of 64.
  size_t tile_bytes(const Algorithm& algorithm) const;

  // No algorithm's tile is larger.
  size_t largest_tile_bytes() const { return largest_tile_bytes_; }

 private:
  struct Range {
    uint64_t most_bytes;  // the last range has no limit
    const Algorithm* algorithm;
  };

  std::vector<Range> plan(Operation operation, bool in_rank_order,
                          std::string_view preferred) const;

  int size_;
  Prices prices_;
  size_t ideal_tile_bytes_;  // for an algorithm that needs little scratch
  size_t largest_tile_bytes_;
  std::array<std::array<std::vector<Range>, 2>, kScheduledOperations> ranges_;
};

}  // namespace convoke
