// What the survivors of a failed group decide: its shrink, and its agreements (convoke_comm_agree).
//
// On a healthy group an agreement is two allreduces, and this class sees nothing of it. The first
// gives every rank the result, and the second shows that every rank has it. A rank whose allreduces
// fail comes here with the result if it has it, and otherwise with what its caller passed. So if
// any rank has returned a result, all ranks vote for that result, and the consensus must repeat it.
#pragma once

#include <map>

#include "membership/consensus.hpp"

namespace convoke::membership {

GroupId successor_id(GroupId group, const std::vector<MemberId>& survivors);

class Recovery {
 public:
  explicit Recovery(OpenGroup& group) : group_(group) {}

  void shrink(std::vector<int> exclude, Time deadline, ShrinkCallback done);
  void abandon_shrink() { consensus(kShrink).abandon(); }

  // The survivors of a shrink, if they include this member but its caller has not been told.
  std::optional<std::vector<MemberId>> undelivered_survivors();

  // Joins the agreement after the last one that this member has finished.
  void agree(bool ok, Time deadline, AgreementCallback done);
  void abandon_agreement();

  void on_ballot(const Announcement& announcement, const Ballot& ballot);
  void on_vote(int rank, const Vote& vote);
  void on_decision(const Decision& decision) { consensus(decision.instance).on_decision(decision); }
  void on_presence();
  void resign();

 private:
  Consensus& consensus(Instance instance);
  void publish_last(const AgreementStatus& status);

  OpenGroup& group_;
  std::map<Instance, Consensus> instances_;
};

}  // namespace convoke::membership
