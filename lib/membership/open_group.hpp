// A group that is open on this member: the state that its connector, diagnosis and recovery share.
#pragma once

#include <bit>
#include <map>
#include <memory>
#include <optional>

#include "membership/liveness.hpp"

namespace convoke::membership {

class OpenGroup {
 public:
  OpenGroup(Context& context, Router& router, const Liveness& liveness, GroupId id, Roster roster,
            std::shared_ptr<GroupObserver> observer);

  // Fails the group on every member, unless it has failed already.
  void fail(Failure failure);
  void on_failure(const GroupFailure& failure);
  const std::optional<Failure>& failure() const { return failure_; }
  Time failed_at() const { return failed_at_; }

  // The ranks that the failure blames for being lost or late.
  std::vector<int> blamed_for_absence() const;

  void on_closed(int rank, const Activity& activity) { closed_.try_emplace(rank, activity); }

  // In this group. Closing it counts as leaving.
  Presence presence(int rank) const;
  Time presence_since(int rank) const { return liveness.peer(roster.member(rank)).state_since; }
  bool is_gone(int rank) const { return presence(rank) >= Presence::refused; }
  std::vector<int> absent_ranks() const;  // those that are not `present`, with repeats

  // A rank that only refuses connections may be behind a firewall, and still running.
  bool may_be_alive(int rank) const { return presence(rank) < Presence::died; }

  // What a rank did before it left, if it said.
  const Activity* last_activity(int rank) const;

  // This rank's activity, with its last `call_count` calls.
  Activity activity(size_t call_count) const;

  // The data path reads no clock, so a call's time is taken to be when this first sees the call.
  void sample_activity();
  Duration since_last_call() const { return context.network.now() - last_call_seen_; }

  // Of two ranks that start the same round of a query or ballot, the lower one wins.
  uint32_t precedence() const { return roster.size() - self; }

  // How long one rank may need to read a reply from every other. Checking whether the replies are
  // complete takes time too, so it does that only every `check_interval`.
  Duration gather_time() const { return roster.size() * 10us; }
  Duration check_interval() const { return gather_time() / 10; }

  // All ranks may want to start a query or ballot at once. Higher ranks wait longer first, so most
  // hear of another's and start none.
  Duration stagger() const { return gather_time() / 100 * std::bit_width<unsigned>(self); }

  Context& context;
  Router& router;
  const Liveness& liveness;
  const GroupId id;
  const Roster roster;
  const int self;
  const std::shared_ptr<GroupObserver> observer;
  const Time opened_at = context.now();

 private:
  std::optional<Failure> failure_;
  Time failed_at_;
  std::map<int, Activity> closed_;  // by rank
  uint64_t last_sequence_ = 0;
  Time last_call_seen_;
};

// Fails a group on every member, whether or not it is open here.
void announce_failure(Router& router, GroupId group, const Failure& failure);

}  // namespace convoke::membership
