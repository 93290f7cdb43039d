// The real ControlNetwork. It keeps one connection for each member and purpose, whoever dials.
#pragma once

#include <map>
#include <set>

#include "membership/membership.hpp"
#include "network/acceptor.hpp"
#include "network/link.hpp"
#include "network/path_source.hpp"
#include "network/route_monitor.hpp"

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

  // What a lane's further connections need to know of its first.
  struct LanePaths {
    std::weak_ptr<PathSource> source;
    RailEnds ends;
    std::optional<Endpoint> dialled;  // if this rank dialled it
    uint8_t last_flow = 0;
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
  void probe(MemberId member);
  ConnectionId last_link_id(MemberId member) const;
  DialContext context() { return {loop_, identity_, book_}; }

  // switchboard_paths.cpp
  std::shared_ptr<PathSource> offer_paths(const Target& lane, const RailEnds& ends,
                                          std::optional<Endpoint> dialled);
  void dial_rails(Target lane, const LanePaths& paths);
  void dial_flow(Target lane, LanePaths& paths, size_t rail);
  std::shared_ptr<PathSource> source_for(const Target& path) const;
  bool admits_path(const Target& path) const;
  void adopt_path(Established connection);
  void report_failed_path(const Target& path);

  EventLoop& loop_;
  Identity identity_;
  AddressBook book_;
  Duration peer_timeout_;
  Membership* membership_ = nullptr;

  std::map<MemberId, Link> links_;
  std::map<MemberId, ConnectionId> last_link_ids_;
  std::map<MemberId, FailedDial> link_failures_;
  std::set<Target> lanes_;                              // those that have been handed over
  std::map<Target, std::shared_ptr<LanePaths>> paths_;  // by lane
  std::optional<RouteMonitor> routes_;                  // if this host has a management interface
  std::map<Target, Dial> dials_;
  std::map<MemberId, Probe> probes_;
  Acceptor acceptor_;
};

}  // namespace convoke::network
