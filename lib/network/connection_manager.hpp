// The real ControlNetwork. It keeps one connection for each member and purpose, whoever dials.
#pragma once

#include <map>
#include <set>

#include "network/acceptor.hpp"
#include "network/link.hpp"
#include "network/listeners.hpp"
#include "network/path_source.hpp"
#include "network/route_monitor.hpp"

namespace convoke::network {

class ConnectionManager final : public ControlNetwork, private Acceptor::Service {
 public:
  // It borrows the listeners.
  ConnectionManager(EventLoop& loop, Identity identity, AddressBook book,
                    const Listeners& listeners, Duration peer_timeout, size_t largest_frame);

  // Call it before the loop runs.
  void deliver_to(Observer& observer) { observer_ = &observer; }

  AddressBook& book() { return book_; }

  // Leaves later diallers in the listeners' backlog.
  void stop_accepting() { acceptor_.reset(); }

  Time now() const override { return Clock::now(); }
  void dial(MemberId member, Purpose purpose) override;
  void send(MemberId member, std::string frame) override;
  bool host_responds(MemberId member) const override;
  void forget(GroupId group) override;

  bool is_linked(MemberId member) const { return links_.contains(member); }
  bool is_beyond_hope(MemberId member) const;

  // Names members to which there is no control link yet, and says why.
  Error explain_missing_links(std::vector<MemberId> missing, Duration waited) const;

  // An error of this rank's own, which `clause` describes.
  Error own_fault(std::string_view clause) const;

  // Whether this rank is still looking for the way back to a member that has dialled it.
  bool is_probing() const { return !probes_.empty(); }

  // Blocks until the links can be closed without loss, or until the deadline.
  void flush(Time deadline);

 private:
  struct RunningDial {
    template <class... Args>
    explicit RunningDial(Args&&... arguments) : dial(std::forward<Args>(arguments)...) {}

    Dial dial;
    Task task;
  };

  // What a lane's further connections need to know of its first.
  struct LanePaths {
    std::weak_ptr<PathSource> source;
    RailEnds ends;
    std::optional<Endpoint> dialled;  // if this rank dialled it
    uint8_t last_flow = 0;
  };

  Async<> serve(Stream& stream, Acceptor::Source source) override;
  void on_out_of_descriptors(std::string message) override;
  bool admits(const Claim& claim) const;
  void on_accepted(Established connection, Acceptor::Source source);

  void start_dial(const Target& target, std::optional<Endpoint> only_endpoint);
  Async<> finish_dial(Target target);
  Async<> probe(MemberId member, Acceptor::Source source);

  void adopt(Established connection);
  void on_link_closed(MemberId member);
  Connection make_lane(Established connection);
  RouteGuard make_guard(const Target& lane, const RailEnds& ends);
  ConnectionId last_link_id(MemberId member) const;
  DialContext context() { return {loop_, identity_, book_}; }

  // connection_manager_paths.cpp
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
  size_t largest_frame_;
  Observer* observer_ = nullptr;

  std::map<MemberId, Link> links_;
  std::map<MemberId, ConnectionId> last_link_ids_;
  std::map<MemberId, DialFailure> link_failures_;
  std::set<Target> lanes_;                              // those that have been handed over
  std::map<Target, std::shared_ptr<LanePaths>> paths_;  // by lane
  std::optional<RouteMonitor> routes_;                  // if this host has a management interface
  std::map<Target, RunningDial> dials_;
  std::map<MemberId, RunningDial> probes_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace convoke::network
