// One rank's control plane: the identity, listener and control thread that a root communicator and
// all its descendants share. Any thread may call; only join and the destructor block.
#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "membership/group.hpp"
#include "network/join_options.hpp"

namespace convoke {

class Job {
 public:
  // Meets the other ranks and connects the control graph, within options.timeout.
  static std::shared_ptr<Job> join(const JoinOptions& options, MemberFacts facts,
                                   const std::stop_token& stop);

  // Flushes what has been announced and says goodbye, within a short bound. It must not run on the
  // control thread.
  virtual ~Job() = default;

  virtual MemberId self() const = 0;
  virtual std::span<const Member> members() const = 0;

  // Connections, departures and failures that came before the group was opened are delivered now.
  virtual void open_group(GroupId group, std::vector<MemberId> members,
                          std::shared_ptr<GroupObserver> observer) = 0;

  // Drops the observer and any shrink or agreement. Peers that still need this rank learn that it
  // has left the group, even if it never opened it.
  virtual void close_group(GroupId group) = 0;

  // Leads to on_connection, or else to on_failure. Either end may ask, or both.
  virtual void connect(GroupId group, LaneId lane, int rank) = 0;

  // Unless the report is `slow`, on_failure follows within longest_diagnosis, on every member.
  virtual void report(GroupId group, FailureReport report) = 0;

  // Tells the other members of a failure whose cause this rank knows already, such as an abort.
  virtual void announce(GroupId group, Failure failure) = 0;

  // Agrees on the survivors; `exclude` holds the group's ranks. `done` runs on the control thread,
  // once, unless the group is closed first.
  virtual void shrink(GroupId group, std::vector<int> exclude, Time deadline,
                      ShrinkCallback done) = 0;

  // Ends a shrink that is still in progress with CONVOKE_ERROR_ABORTED. It may be called again.
  virtual void abandon_shrink(GroupId group) = 0;

  // As those two, for the next agreement of a group that has failed. The answer is whether all the
  // survivors brought `ok`.
  virtual void agree(GroupId group, bool ok, Time deadline, AgreementCallback done) = 0;
  virtual void abandon_agreement(GroupId group) = 0;
};

}  // namespace convoke
