// The real ControlNetwork. It keeps one connection for each member and purpose, whoever dials.
#pragma once

#include <map>
#include <set>

#include "rendezvous/membership/membership.hpp"
#include "rendezvous/network/acceptor.hpp"
#include "rendezvous/network/link.hpp"
#include "rendezvous/network/route_monitor.hpp"
#include "rendezvous/rail_source.hpp"

namespace convoke::network {

class Switchboard final : public ControlNetwork,
                          private Acceptor::Observer,
                          private Dial::Observer,
                          private Link::Observer {
 public:
  Switchboard(EventLoop& loop, Identity identity, AddressBook book, Listeners listeners,
              Duration peer_timeout);

  // Call it before the loop runs.
  void deliver_to(Membership& membership) { membership_ = &membership; }

  Time now() const override { return Clock::now(); }
  void dial(MemberId member, Purpose purpose) override;
  void send(MemberId member, std::string frame) override;
  bool host_responds(MemberId member) const override;
  void forget(GroupId group) override;

  // Why there is no control link to the member yet.
  FailedDial explain_missing_link(MemberId member) const;
  bool is_beyond_hope(MemberId member) const;

  // Whether this rank is still looking for the way back to a member that has dialled it.
  bool is_probing() const { return !probes_.empty(); }

  // Blocks until the links can be closed without loss, or until the deadline.
  void flush(Time deadline);

 private:
  struct Probe {
    explicit Probe(EventLoop& loop) : deadline(loop) {}

    Timer deadline;
    std::optional<Race> race;
  };

  // Where a lane's further rails go, and which of them it could use.
  struct Rails {
    std::weak_ptr<RailSource> source;
    std::vector<uint8_t> numbers;
  };

  bool admits(const Target& target, ConnectionId replaces) const override;
  void on_accepted(Established connection, std::optional<IpAddress> source) override;
  void on_dialled(Established connection) override;
  void on_dial_failed(Target target, FailedDial failed) override;
  void on_frame(MemberId member, std::string_view frame) override;
  void on_link_closed(MemberId member) override;

  void adopt(Established connection);
  Connection make_lane(Established connection);
  RouteGuard make_guard(const Target& lane, const RailEnds& ends);
  void fail_rerouted(GroupId group, int rank, const std::string& crossing);
  std::shared_ptr<RailSource> offer_rails(const Target& lane, const RailEnds& in_use);
  void dial_rails(Target lane, const Rails& rails);
  std::shared_ptr<RailSource> source_for(Target rail) const;
  void adopt_rail(Established connection);
  void probe(MemberId member);
  ConnectionId last_link_id(MemberId member) const;
  DialContext context() { return {loop_, identity_, book_}; }

  EventLoop& loop_;
  Identity identity_;
  AddressBook book_;
  Duration peer_timeout_;
  Membership* membership_ = nullptr;

  std::map<MemberId, Link> links_;
  std::map<MemberId, ConnectionId> last_link_ids_;
  std::map<MemberId, FailedDial> link_failures_;
  std::set<Target> lanes_;                          // those that have been handed over
  std::map<Target, std::shared_ptr<Rails>> rails_;  // by lane
  std::optional<RouteMonitor> routes_;              // if this host has a management interface
  std::map<Target, Dial> dials_;
  std::map<MemberId, Probe> probes_;
  Acceptor acceptor_;
};

}  // namespace convoke::network
