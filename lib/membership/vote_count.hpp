// The votes in one ballot, and whom its leader should still wait for.
#pragma once

#include <optional>
#include <vector>

#include "membership/open_group.hpp"

namespace convoke::membership {

class VoteCount {
 public:
  // How long a rank that was blamed for silence or a missed deadline has to vote.
  static constexpr Duration kGrace = 500ms;

  explicit VoteCount(const OpenGroup& group);

  void add(int rank, Vote vote);

  std::vector<int> awaited() const;
  std::vector<int> to_blame() const;  // those awaited, except any that called and timed out
  std::vector<int> calling() const;
  std::vector<int> callers() const;  // those calling that are neither gone nor excluded
  std::vector<int> acceptors(const Version& ballot) const;
  bool all_ok(const std::vector<int>& callers) const;

  // `ranks` ascend.
  bool is_quorum(const std::vector<int>& ranks) const;

  // How long the leader waits for a silent rank that nobody blames.
  Duration longest_silence() const;

 private:
  struct Entry {
    std::optional<Vote> vote;
    Time heard;
    bool excluded = false;
    int blamed_by = 0;
  };

  bool has_state(int rank, Vote::State state) const;
  bool has_stood_down(int rank) const;
  bool counts(int rank) const;
  bool may_yet_be_witnessed(int rank) const;
  bool is_dropped(int rank, bool has_quorum) const;
  void count_blame(const Vote& vote, int weight);

  const OpenGroup& group_;
  Time began_;
  std::vector<Entry> ranks_;
  int calling_count_ = 0;
};

}  // namespace convoke::membership
