// Chooses each call's algorithm. Every rank must choose alike, so the choice uses only facts that
// all ranks share, and only integer arithmetic.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/cost.hpp"

namespace convoke {

class DecisionTable {
 public:
  struct Range {
    uint64_t most_bytes;  // the last range has no limit
    const Algorithm* algorithm;
  };

  // `preferred` is CONVOKE_ALGORITHM. It is used wherever it can serve the call.
  DecisionTable(const Layout& layout, std::string_view preferred);

  // `bytes` is the call's count times the element size. That is the total in allgatherv and
  // reduce-scatterv, and 0 in the `v` forms whose counts the ranks do not share.
  const Algorithm& choose(Operation operation, uint64_t bytes, bool in_rank_order) const {
    const Range* range = ranges(operation, in_rank_order).data();
    while (bytes > range->most_bytes) ++range;
    return *range->algorithm;
  }

  const std::vector<Range>& ranges(Operation operation, bool in_rank_order) const {
    return ranges_[static_cast<size_t>(operation)][in_rank_order ? 1 : 0];
  }

  const Shape& shape() const { return model_.shape(); }
  const CostModel& model() const { return model_; }

  // Why an algorithm is not weighed against the others, or empty if it is.
  std::string_view objection_to(const Algorithm& algorithm, bool in_rank_order) const;

 private:
  std::vector<Range> plan(Operation operation, bool in_rank_order,
                          std::string_view preferred) const;

  CostModel model_;
  std::array<std::array<std::vector<Range>, 2>, kScheduledOperations> ranges_;
};

}  // namespace convoke
