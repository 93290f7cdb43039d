// Turns a group into a new one, of the members that are left.
#pragma once

#include <optional>
#include <vector>

#include "membership/consensus.hpp"

namespace convoke::membership {

GroupId successor_id(GroupId group, const std::vector<MemberId>& survivors);

class Shrink {
 public:
  explicit Shrink(OpenGroup& group) : group_(group), consensus_(group, kShrink) {}

  void start(std::vector<int> exclude, Time deadline, ShrinkCallback done);

  // The survivors, if they include this member but its caller has not been told.
  std::optional<std::vector<MemberId>> unclaimed() const;

  Consensus& consensus() { return consensus_; }

 private:
  OpenGroup& group_;
  Consensus consensus_;
};

}  // namespace convoke::membership
