// One decision among a failed group's survivors, by single-decree Paxos (Lamport, "Paxos Made
// Simple", 2001). It settles who the survivors are, which a shrink needs, and whether all of them
// passed `ok`, which an agreement needs.
//
// A member whose application has made the call leads a ballot, unless another is leading one. The
// leader first gathers votes, each a promise to ignore lower ballots. It then proposes what the
// highest earlier ballot proposed or, if none did, the members that have made the call. The
// proposal is decided once a quorum has accepted it.
//
// A quorum is a majority of the members that may be alive, or half of them if that includes the
// lowest rank. A member leaves that count only if it has said goodbye, if a member on its own host
// has seen it die, or if a caller excludes it. Silence and refused connections are not enough, so
// in a partition at most one side has a quorum.
//
// Paxos is safe as long as each leader hears of whatever an earlier one may have decided. Here two
// leaders may know of different deaths, so their quorums may share only members that have died.
// That is still safe, because news of a death cannot overtake what the dead member voted on:
// - A member forwards each ballot and proposal before it votes on it.
// - Its goodbye follows those on every link.
// - The members on its host stay linked to each other for as long as they live.
// - A member that saw it die reads all that it sent before announcing the death.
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
  using Result = std::variant<Decision, Error>;  // a Decision only if it includes this member

  // The arguments of this member's call.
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

  // From now on, this member votes as if it had made the call with `ok` false.
  void vote_not_ok() { votes_not_ok_ = true; }

  // Tells everyone of a decision that needed no ballot, unless there is a decision already.
  void decide(const Decision& decision);

  bool has_request() const { return request_.has_value(); }
  bool has_delivered() const { return delivered_; }
  const std::optional<Decision>& decision() const { return decision_; }

  void on_ballot(const Announcement& announcement, const Ballot& ballot);
  void on_vote(int rank, Vote vote);
  void on_decision(const Decision& decision);
  void on_presence() { progress(); }

  // Ends this member's ballot, if it leads one, so that others do not wait for it. `outvoted` holds
  // the ranks that have turned out to have no majority.
  void resign(RangeSet outvoted = {});

 private:
  // The ballot that this member leads.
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
  bool has_leader_ended() const;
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
  bool votes_not_ok_ = false;
  bool timed_out_ = false;

  Version promised_;
  std::optional<Version> accepted_;

  std::optional<int> leader_;
  Time leader_heard_;
  RangeSet awaited_;
  Time own_turn_;  // the earliest time at which this member may lead
  int campaigns_ = 0;
  std::optional<Campaign> campaign_;
  Timer timer_{group_.context.timers, [this] { progress(); }};
};

}  // namespace convoke::membership
