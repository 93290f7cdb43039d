// Keeps what arrives, and answers queries and ballots, for the groups that are not open here: those
// not opened yet, and those closed lately.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "membership/router.hpp"

namespace convoke::membership {

class InactiveGroups {
 public:
  struct PendingConnection {
    MemberId member;
    LaneId lane;
    Connection connection;
  };

  // What came for a group before it was opened.
  struct Arrivals {
    std::vector<PendingConnection> connections;
    std::map<MemberId, Activity> closed_by;
  };

  InactiveGroups(Context& context, Router& router) : context_(context), router_(router) {}

  Arrivals on_opened(GroupId group);

  // Sends `peers` a Closed message shortly, unless this member leaves the job first.
  void on_closed(GroupId group, Activity activity, std::vector<MemberId> peers);

  // Whether the limit on held connections is reached, counting `expected` more. Each takes a
  // descriptor.
  bool is_full(size_t expected = 0) const;

  void hold(GroupId group, PendingConnection connection);
  void on_closed_by(MemberId member, GroupId group, const Activity& activity);
  void on_announcement(const Announcement& announcement);

  // What this member last did in a group that it has closed. Null for any other group.
  const Activity* closed(GroupId group) const;

  std::vector<ClosedGroup> recently_closed() const;

 private:
  void answer(const Announcement& asked, const RangeSet& members, Message if_unopened);
  void send_notices();

  Context& context_;
  Router& router_;
  std::map<GroupId, Arrivals> unopened_;
  std::deque<GroupId> notice_order_;  // unopened groups with a Closed message, oldest first
  size_t pending_count_ = 0;
  std::map<GroupId, Activity> closed_;
  std::deque<GroupId> closing_order_;
  std::map<GroupId, std::vector<MemberId>> unsent_notices_;
  Timer notice_timer_{context_.timers, [this] { send_notices(); }};
};

}  // namespace convoke::membership
