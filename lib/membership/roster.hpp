// Sets and lists of members.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "membership/group.hpp"

namespace convoke::membership {

// A set of members or ranks. They are mostly evenly spaced, so it takes a few bytes in any job.
struct RangeSet {
  struct Range {
    uint32_t first = 0;
    uint32_t last = 0;
    uint32_t stride = 1;
  };

  static RangeSet of(std::vector<int> numbers);
  bool contains(int number) const;

  std::vector<Range> ranges;  // ascending
};

// A group's members in rank order, and how messages name them. Copies share one table.
class Roster {
 public:
  Roster(std::span<const Member> job, std::vector<MemberId> members);

  int size() const { return static_cast<int>(members().size()); }
  const std::vector<MemberId>& members() const { return table_->members; }
  const RangeSet& member_set() const { return table_->set; }
  MemberId member(int rank) const { return members()[rank]; }
  std::optional<int> rank_of(MemberId member) const;

  // Cleans a list of ranks from a peer: keeps those that exist, ascending and without repeats.
  std::vector<int> checked(std::vector<int> ranks) const;

  // "rank 5 (node-b, pid 4121), rank 6 (node-b, pid 4122)"
  std::string name(std::span<const int> ranks) const;
  std::string name(int rank) const;

  std::vector<int> ranks_where(auto predicate) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < size(); ++rank) {
      if (predicate(rank)) ranks.push_back(rank);
    }
    return ranks;
  }
  std::vector<int> ranks_in(const RangeSet& set) const {
    return ranks_where([&](int rank) { return set.contains(rank); });
  }

 private:
  struct Table {
    std::vector<MemberId> members;
    std::vector<std::pair<MemberId, int>> ranks;  // ascending by member
    RangeSet set;
  };

  std::span<const Member> job_;
  std::shared_ptr<Table> table_ = std::make_shared<Table>();
};

inline bool holds(std::span<const int> ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) != ranks.end();
}

}  // namespace convoke::membership
