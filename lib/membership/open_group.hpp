// A group that is open on this member: what its lanes, diagnosis, agreements and shrink share.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "membership/liveness.hpp"
#include "membership/roster.hpp"

namespace convoke::membership {

class OpenGroup {
 public:
  OpenGroup(Context& context, Mesh& mesh, const Liveness& liveness, GroupId id,
            std::vector<MemberId> members, std::shared_ptr<GroupObserver> observer);

  // Fails the group on every member, unless it has failed already.
  void fail(Failure failure);
  void on_verdict(const Verdict& verdict);
  const std::optional<Failure>& failure() const { return failure_; }

  // The ranks that the failure blames for being lost or late.
  std::vector<int> blamed_for_absence() const;

  void on_closed(int rank, const Activity& activity);

  // In this group. Closing it counts as leaving.
  Presence presence(int rank) const;
  bool is_gone(int rank) const { return presence(rank) >= Presence::died; }

  // A rank that was cut off may have gone on in another group, and closed its old port since.
  bool may_be_alive(int rank) const;

  // What a rank did before it left, if it said.
  const Activity* last_activity(int rank) const;

  // This rank's activity, with its last `call_count` calls.
  Activity activity(size_t call_count) const;

  // The data path reads no clock, so calls are dated by looking at it now and then.
  void sample_activity();
  Duration since_last_call() const { return context.network.now() - last_call_seen_; }

  // Ranks the versions that this member posts: of two that start one round, the lower rank wins.
  uint32_t precedence() const { return roster.size() - self; }

  Context& context;
  Mesh& mesh;
  const Liveness& liveness;
  const GroupId id;
  const Roster roster;
  const MemberSet audience;
  const int self;
  const std::shared_ptr<GroupObserver> observer;

 private:
  std::optional<Failure> failure_;
  std::map<int, Activity> closed_;  // by rank
  uint64_t last_sequence_ = 0;
  Time last_call_seen_;
};

// Fails a group on every member, whether or not it is open here.
void post_verdict(Mesh& mesh, GroupId group, const Failure& failure);

}  // namespace convoke::membership
