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

namespace convoke {

inline constexpr size_t kLargestControlFrame = size_t{1} << 20;

// Names one connection between two members.
struct Purpose {
  auto operator<=>(const Purpose&) const = default;  // NOLINT(modernize-use-nullptr)

  bool is_further_path() const { return rail != 0 || flow != 0; }

  bool control = true;  // the control link; otherwise a group's lane
  GroupId group = 0;
  LaneId lane = LaneId::collectives;

  // The network keeps a lane's further connections from the protocol.
  uint8_t rail = 0;
  uint8_t flow = 0;  // 0 for a rail's first. The dialler numbers the others as it likes
};

// Why a dial gave no connection.
struct DialFailure {
  // An address that has led to this member before (its local socket, if it shares this host) now
  // refuses, or leads to another process. Silence never counts, nor does an untried address.
  bool member_gone = false;
  std::string attempts;  // each address with its error, and the setting that might help
};

// The network, as the protocol needs it. No method calls back before it returns.
class ControlNetwork {
 public:
  virtual ~ControlNetwork() = default;

  virtual Time now() const = 0;

  // Races the member's addresses, unless that connection exists or is being dialled. It ends in
  // on_connected or on_dial_failed, but silent addresses may hold it up for the peer timeout. When
  // both ends dial, they get the same single connection.
  virtual void dial(MemberId member, Purpose purpose) = 0;

  // Frames on a control link arrive whole and in order. Without a link, they are dropped.
  virtual void send(MemberId member, std::string frame) = 0;

  // Whether the member's kernel has acknowledged what was sent on the control link, which tells a
  // stopped process from an unreachable host.
  virtual bool host_responds(MemberId member) const = 0;

  // Forgets the group's connections and dials.
  virtual void forget(GroupId group) = 0;
};

class Membership {
 public:
  // `network` and `members` must outlive it. It starts by dialling its neighbours.
  static std::unique_ptr<Membership> create(ControlNetwork& network, MemberId self,
                                            std::span<const Member> members, Duration peer_timeout);

  virtual ~Membership() = default;

  // Events from the network. `connection` is empty for a control link, which the network keeps.
  virtual void on_connected(MemberId member, Purpose purpose, Connection connection) = 0;
  virtual void on_dial_failed(MemberId member, Purpose purpose, DialFailure failure) = 0;
  virtual void on_frame(MemberId member, std::string_view frame) = 0;
  virtual void on_link_closed(MemberId member) = 0;

  // False while too many connections wait for groups that are not open here. The dialler retries.
  virtual bool has_room_for(GroupId group) const = 0;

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
