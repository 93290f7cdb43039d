// The protocol that ranks speak over the control graph: heartbeats, repair, diagnosis, agreement
// and shrink. It does no I/O and reads no clock, so a simulation can run it. All of it runs on one
// thread.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "membership/roster.hpp"
#include "network/control_network.hpp"

namespace convoke {

inline constexpr size_t kLargestControlFrame = size_t{1} << 20;

class Membership : public ControlNetwork::Observer {
 public:
  // `network` and `members` must outlive it. It starts by dialling its neighbours.
  static std::unique_ptr<Membership> create(ControlNetwork& network, MemberId self,
                                            std::span<const Member> members, Duration peer_timeout);

  void on_rerouted(GroupId group, const Error& error) final { announce(group, {error}); }

  // Any other call may change when on_timer is next due.
  virtual Time next_timer() const = 0;
  virtual void on_timer() = 0;

  // The neighbours that start-up still waits for. Empty once this member is part of the graph.
  virtual std::vector<MemberId> missing_neighbours() const = 0;

  // As in Job.
  virtual void open_group(GroupId group, membership::Roster roster,
                          std::shared_ptr<GroupObserver> observer) = 0;
  virtual void close_group(GroupId group) = 0;
  virtual void connect(GroupId group, LaneId lane, int rank) = 0;
  virtual void report(GroupId group, FailureReport report) = 0;
  virtual void announce(GroupId group, Failure failure) = 0;
  virtual void shrink(GroupId group, std::vector<int> exclude, Time deadline,
                      ShrinkCallback done) = 0;
  virtual void abandon_shrink(GroupId group) = 0;
  virtual void agree(GroupId group, bool ok, Time deadline, AgreementCallback done) = 0;
  virtual void abandon_agreement(GroupId group) = 0;

  // Sends the goodbye. The network then flushes its links and closes them.
  virtual void leave() = 0;
};

}  // namespace convoke
