// A group's agreements (convoke_comm_agree), once the group has failed.
//
// On a healthy group an agreement is two allreduces, and this class sees nothing of it. The first
// gives every rank the answer, and the second shows that every rank has it. A rank whose allreduces
// fail comes here with the answer if it has that, and otherwise with what its caller passed. So if
// any rank has returned an answer, all bring that answer, and their consensus can only repeat it.
#pragma once

#include <map>

#include "membership/consensus.hpp"

namespace convoke::membership {

class Agreements {
 public:
  explicit Agreements(OpenGroup& group) : group_(group) {}

  // Joins the agreement after the last one that this member has finished.
  void start(bool ok, Time deadline, AgreementCallback done);

  // `is_shrinking`: this member's caller waits in a shrink.
  void on_ballot(const Announcement& announcement, const Ballot& ballot, bool is_shrinking);
  void on_vote(int rank, const Vote& vote);
  void on_decision(const Decision& decision);
  void on_presence();
  void abandon();
  void resign();

 private:
  Consensus& consensus(Instance instance);
  void publish_last(const AgreementStatus& status);

  OpenGroup& group_;
  std::map<Instance, Consensus> instances_;
};

}  // namespace convoke::membership
