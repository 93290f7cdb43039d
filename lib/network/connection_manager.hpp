// The ControlNetwork that uses real sockets. It keeps one connection for each member and purpose,
// whichever end dials.
#pragma once

#include <map>
#include <set>

#include "network/acceptor.hpp"
#include "network/failover/failover.hpp"
#include "network/link.hpp"
#include "network/listeners.hpp"
#include "network/path_source.hpp"

namespace convoke::network {

class ConnectionManager final : public ControlNetwork,
                                private Acceptor::Service,
                                private Outages::Observer {
 public:
  // The listeners must outlive it.
  ConnectionManager(EventLoop& loop, Identity identity, AddressBook book,
                    const Listeners& listeners, Duration peer_timeout, size_t largest_frame);

  // Call it before the loop runs.
  void deliver_to(ControlNetwork::Observer& observer) {
    observer_ = &observer;
    failover_.deliver_to(observer);
  }

  AddressBook& book() { return book_; }

  // Leaves later diallers in the listeners' backlog.
  void stop_accepting() { acceptor_.reset(); }

  Time now() const override { return Clock::now(); }
  void dial(MemberId member, Purpose purpose) override;
  void send(MemberId member, std::string frame) override;
  bool host_responds(MemberId member) const override;
  bool has_witnessed_end_of(MemberId member) const override {
    return book_.has_left_this_host(member);
  }
  std::vector<MemberId> members_on_host() const override;
  void forget(GroupId group) override;
  void set_present(MemberId member, bool is_present) override;
  void on_group_failed(GroupId group) override;
  void on_request(MemberId member, const SocketRequest& request) override;

  bool is_linked(MemberId member) const { return links_.contains(member); }
  bool has_failed_for_good(MemberId member) const;

  // Names members to which there is no control link yet, and says why.
  Error explain_missing_links(std::vector<MemberId> missing, Duration waited) const;

  // An error that blames this rank. `clause` follows the rank's name.
  Error own_fault(std::string_view clause) const;

  // Whether this rank is still looking for a route back to some member that has dialled it.
  bool is_probing() const { return !probes_.empty(); }

  // The paths that the lanes have used, and those that are lost. Call it about once a second.
  PathReadings read_paths();

  // Before the process ends, the loop must run until what the lanes have sent is delivered.
  void begin_delivery();
  bool is_delivering() const { return failover_.is_delivering(); }

  // Blocks until the links can be closed without loss, or until the deadline.
  void flush(Time deadline);

 private:
  struct RunningDial {
    template <class... Args>
    explicit RunningDial(Args&&... arguments) : dial(std::forward<Args>(arguments)...) {}

    Dial dial;
    Task task;
  };

  struct ControlLink {
    template <class... Args>
    explicit ControlLink(Args&&... arguments) : link(std::forward<Args>(arguments)...) {}

    Link link;
    std::optional<RailRoute> route;  // between hosts
    Time next_check;
    Task replacer;
    bool is_being_replaced = false;
  };

  // What is needed to dial further rails and flows for a lane's connection.
  struct LanePaths {
    std::weak_ptr<PathSource> source;
    RailRoute route;
    std::map<size_t, RailEnds> rails;  // those that have had a connection
    bool wants_rails = false;
    uint8_t last_flow = 0;
  };

  Async<> serve(Stream& stream, Acceptor::Source source) override;
  void serve_move(Stream& stream, const Claim& claim);
  bool awaits_reply_from(MemberId member) const;
  void adopt_if_accepted(MemberId member, ConnectionId id, const std::string& acceptance);
  void on_out_of_descriptors(std::string message) override;
  bool admits(const Claim& claim) const;
  void on_accepted(Established connection, Acceptor::Source source);

  void start_dial(const Target& target, std::optional<RailRoute> only_route);
  Async<> finish_dial(Target target);
  Async<> probe(MemberId member, Acceptor::Source source);

  void adopt(Established connection);
  DialContext context() { return {loop_, identity_, book_}; }

  // connection_manager_links.cpp
  void adopt_link(Established connection);
  void check_link(MemberId member, ControlLink& entry);
  void on_link_ended(MemberId member);
  void close_link(MemberId member);
  void start_replacing(MemberId member, ControlLink& entry);
  Async<> replace_link(MemberId member);
  ConnectionId last_link_id(MemberId member) const;

  // connection_manager_paths.cpp
  void on_path_lost(const RailEnds& path) override;
  void on_path_back(const RailEnds& path) override;
  bool is_connected_to(MemberId member) const override;
  Connection make_lane(Established connection);
  std::shared_ptr<PathSource> offer_paths(const Target& lane, const RailRoute& route,
                                          bool dialled_here);
  void dial_rails(Target lane, LanePaths& paths);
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
  ControlNetwork::Observer* observer_ = nullptr;

  Outages outages_{loop_, identity_.self, book_, *this};
  Failover failover_{context(), outages_, peer_timeout_};
  std::map<MemberId, ControlLink> links_;
  std::map<MemberId, ConnectionId> last_link_ids_;
  std::set<MemberId> closed_by_peer_;  // those whose last link ended with a FIN
  std::map<MemberId, DialFailure> link_failures_;
  std::set<Target> lanes_;                              // those that have been given to their lanes
  std::map<Target, std::shared_ptr<LanePaths>> paths_;  // by lane
  std::map<Target, RunningDial> dials_;
  std::map<MemberId, RunningDial> probes_;
  // Lane connections whose claim got no reply; see dial.hpp.
  std::map<std::pair<MemberId, ConnectionId>, Established> unanswered_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace convoke::network
