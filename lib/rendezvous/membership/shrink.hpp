// Agrees on a group's survivors, by single-decree Paxos (Lamport, "Paxos Made Simple").
//
// A member that calls shrink leads a ballot, unless another leads one. The leader gathers votes,
// each a promise to ignore lower ballots. It proposes the survivors that were accepted under the
// highest earlier ballot or, if there are none, the members that called. The proposal is decided
// once a quorum has accepted it.
//
// That is safe as long as any two quorums share a member, who tells the later leader what the
// earlier one may have decided. A quorum is a majority of the members not known to be gone, or half
// of them with the lowest. Leaders may know of different deaths, but a quorum stays one when others
// die, so two quorums of living members are quorums of the same set, and overlap. Silence never
// makes a member gone, so a partition leaves at most one side with a quorum.
//
// A member that dies takes its vote with it. So the leader waits for all the survivors to accept,
// not just a quorum, and any one of them can then carry the decision. It is lost only to a side
// that hears from none of them, yet learns of so many of their deaths that it has a majority of the
// rest. That side cannot tell this from their having died before the shrink.
#pragma once

#include <optional>
#include <vector>

#include "rendezvous/membership/tally.hpp"

namespace convoke::membership {

GroupId successor_id(GroupId group, const std::vector<MemberId>& survivors);

class Shrink {
 public:
  explicit Shrink(OpenGroup& group);

  void start(std::vector<int> exclude, Time deadline, ShrinkCallback done);
  void abandon();

  void on_ballot(const Bulletin& bulletin, const Ballot& ballot);
  void on_vote(int rank, Vote vote);
  void on_decision(const Decision& decision);
  void on_presence() { progress(); }

  // The group is closing: others must not wait for this member to lead.
  void resign(std::vector<int> outvoted = {});

  // The group that was agreed on, if it counts this member in but the caller has not been given it.
  std::optional<Survivors> unclaimed() const;

 private:
  struct Request {
    std::vector<int> exclude;
    Time deadline;
    ShrinkCallback done;
  };

  // This member's own ballot.
  struct Campaign {
    Version version;
    Tally tally;
    std::optional<std::vector<int>> proposal;
    Time proposed;
    Time next_repeat;
    Duration repeat_interval;
  };

  void progress();
  bool has_leader() const;
  void begin_campaign();
  void gather();
  void seek_acceptance();
  void post_ballot(Ballot::Stage stage, std::vector<int> ranks);
  void repeat_ballot();
  void vote();
  void deliver_decision();
  void withdraw(Error error);
  Error no_majority(const std::vector<int>& side) const;
  void time_out();
  void give_up(Error error);
  void finish(std::variant<Survivors, Error> result);

  OpenGroup& group_;
  std::optional<Request> request_;
  std::optional<Error> withdrawal_;
  std::optional<std::vector<MemberId>> decision_;
  bool claimed_ = false;
  bool timed_out_ = false;

  Version promised_;
  std::optional<Proposal> accepted_;

  std::optional<int> leader_;
  Time leader_heard_;
  std::vector<int> awaited_;
  int campaigns_ = 0;
  std::optional<Campaign> campaign_;
  Alarm alarm_;
};

}  // namespace convoke::membership
