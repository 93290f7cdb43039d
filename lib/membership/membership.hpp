// The protocol that a job's members speak over the control graph. It does no I/O and reads no
// clock, so a simulation can run it, and all of it runs on one thread. Its parts, from the bottom:
// - graph.hpp keeps this member's links, and router.hpp carries messages.hpp over them.
// - liveness.hpp sends heartbeats, and tracks which members are still there.
// - lane_connector.hpp opens a group's data connections.
// - diagnosis.hpp turns the ranks' failure reports into one failure.
// - recovery.hpp runs agreements and the shrink, on consensus.hpp.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "membership/roster.hpp"
#include "network/control_network.hpp"

namespace convoke {

inline constexpr size_t kLargestControlFrame = size_t{1} << 20;

namespace membership {
class Surveys;
}

using SurveyCallback = std::function<void(const std::map<MemberId, std::string>& samples)>;

class Membership : public ControlNetwork::Observer {
 public:
  // `network` and `members` must outlive it. It starts by dialling its neighbours.
  // `other_jobs` counts the root communicators that this process has already.
  static std::unique_ptr<Membership> create(ControlNetwork& network, MemberId self,
                                            std::span<const Member> members, Duration peer_timeout,
                                            int other_jobs = 0);

  // The longest time between heartbeats. Each job sends its own, so a process that is in hundreds
  // of jobs sends them less often, or they would keep a core busy.
  static Duration longest_heartbeat_interval(int other_jobs) {
    return std::chrono::seconds(1 + other_jobs / 32);
  }

  // Any other call may change when on_timer is next due.
  virtual Time next_timer() const = 0;
  virtual void on_timer() = 0;

  // The neighbours that start-up still waits for. Empty once this member is part of the graph.
  virtual std::vector<MemberId> missing_neighbours() const = 0;

  // Also delivers the connections, departures and failures that came before the group was opened.
  virtual void open_group(GroupId group, membership::Roster roster,
                          std::shared_ptr<GroupObserver> observer) = 0;

  // Drops the observer and any shrink or agreement. Peers that still need this rank learn that it
  // has left the group, even if it never opened it.
  virtual void close_group(GroupId group) = 0;

  // Leads to the observer's on_connection, or else to its on_failure. Either end may ask, or both.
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

  // As `shrink` and `abandon_shrink`, for the next agreement of a group that has failed. The result
  // is whether all the survivors passed `ok`.
  virtual void agree(GroupId group, bool ok, Time deadline, AgreementCallback done) = 0;
  virtual void abandon_agreement(GroupId group) = 0;

  // As Surveys::start. `done` runs on the control thread.
  virtual void survey(std::chrono::seconds window, Duration max_wait, SurveyCallback done) = 0;
  virtual membership::Surveys& surveys() = 0;

  // Sends the goodbye. The network then flushes its links and closes them.
  virtual void leave() = 0;
};

}  // namespace convoke
