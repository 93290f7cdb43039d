// One decision among a failed group's survivors, by single-decree Paxos (Lamport, "Paxos Made
// Simple"). It settles who the survivors are, and whether all of them said ok. A shrink uses the
// first answer, and an agreement the second.
//
// A member that calls leads a ballot, unless another leads one. The leader gathers votes, each a
// promise to ignore lower ballots. It repeats the proposal of the highest earlier ballot
// or, if there is nothing, the members that called. The proposal is decided once a quorum has
// accepted it.
//
// That is safe as long as a later leader hears of whatever an earlier one may have decided. A
// quorum is a majority of the members that may be alive, or half of them with the lowest. Only a
// goodbye, a witness on the member's own host, or a caller's word takes a member out of that count.
// Neither silence nor a refusal does, so a partition leaves at most one side with a quorum.
//
// Leaders may know of different deaths, and two quorums may then share only members that have died.
// But a member passes on each ballot and proposal before it votes on it. Its goodbye follows them
// on every link, and its witness reads them first. So news of a death never outruns them.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "membership/vote_count.hpp"

namespace convoke::membership {

class Consensus {
 public:
  using Result = std::variant<Decision, Error>;  // a decision counts this member in

  // What this member's caller brings.
  struct Request {
    std::vector<int> exclude;
    bool ok = true;
    Time deadline;
    std::function<void(Result)> done;
  };

  Consensus(OpenGroup& group, Instance instance) : group_(group), instance_(instance) {}

  // It may be called again after a request has timed out, been abandoned or found no quorum.
  void start(Request request);
  void abandon();

  // From now on, this member counts as a caller that did not say ok.
  void object() { objects_ = true; }

  // Tells everyone of a decision that needed no ballot, unless there is a decision already.
  void decide(const Decision& decision);

  bool has_request() const { return request_.has_value(); }
  bool has_delivered() const { return delivered_; }
  const std::optional<Decision>& decision() const { return decision_; }

  void on_ballot(const Announcement& announcement, const Ballot& ballot);
  void on_vote(int rank, Vote vote);
  void on_decision(const Decision& decision);
  void on_presence() { progress(); }

  // The group is closing: others must not wait for this member to lead.
  void resign(RangeSet outvoted = {});

 private:
  // This member's own ballot.
  struct Campaign {
    Version version;
    VoteCount votes;
    std::optional<Proposal> proposal;
    Time proposed;
    Time next_repeat;
    Duration repeat_interval;
  };

  std::string_view name() const { return instance_ == kShrink ? "shrink" : "agreement"; }
  Topic ballots() const { return Topic::of<Ballot>(group_.id, instance_); }
  void progress();
  bool has_leader() const;
  void begin_campaign();
  void gather();
  void seek_acceptance();
  void announce_ballot(Ballot::Stage stage, RangeSet ranks);
  void repeat_ballot();
  void vote();
  void deliver_decision();
  void withdraw(Error error);
  void concede(const RangeSet& side);
  void time_out();
  void give_up(Error error);
  void finish(Result result);

  OpenGroup& group_;
  const Instance instance_;
  std::optional<Request> request_;
  std::optional<Error> withdrawal_;
  std::optional<Decision> decision_;
  bool delivered_ = false;
  bool objects_ = false;
  bool timed_out_ = false;

  Version promised_;
  std::optional<Version> accepted_;

  std::optional<int> leader_;
  Time leader_heard_;
  RangeSet awaited_;
  Time own_turn_;  // to lead
  int campaigns_ = 0;
  std::optional<Campaign> campaign_;
  Timer timer_{group_.context.timers, [this] { progress(); }};
};

}  // namespace convoke::membership
