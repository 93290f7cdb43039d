// A group's members, and how messages name them.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "membership/group.hpp"

namespace convoke::membership {

class Roster {
 public:
  Roster(std::span<const Member> job, std::vector<MemberId> members);

  int size() const { return static_cast<int>(members_.size()); }
  const std::vector<MemberId>& members() const { return members_; }
  MemberId member(int rank) const { return members_[rank]; }
  std::optional<int> rank_of(MemberId member) const;

  // Those of a peer's ranks that exist, ascending and without repeats.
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

 private:
  std::span<const Member> job_;
  std::vector<MemberId> members_;
  std::vector<std::pair<MemberId, int>> ranks_;  // ascending by member
};

inline bool holds(std::span<const int> ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) != ranks.end();
}

}  // namespace convoke::membership
