// Speaks for the groups that are not open here: those not opened yet, and those closed lately.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "membership/mesh.hpp"

namespace convoke::membership {

class Lobby {
 public:
  struct ParkedConnection {
    MemberId member;
    LaneId lane;
    Connection connection;
  };

  // What came for a group before it was opened.
  struct Arrivals {
    std::vector<ParkedConnection> connections;
    std::map<MemberId, Activity> closed_by;
  };

  Lobby(Context& context, Mesh& mesh);

  Arrivals on_opened(GroupId group);

  // `peers` are told, unless this member's goodbye comes first.
  void on_closed(GroupId group, Activity activity, std::vector<MemberId> peers);

  // Whether it would be, with `expected` more connections. Each holds a descriptor.
  bool is_full(size_t expected = 0) const;

  void park(GroupId group, ParkedConnection connection);
  void on_closed_by(MemberId member, GroupId group, const Activity& activity);
  void on_bulletin(const Bulletin& bulletin);

  // What this member last did in a group that it has closed. Null for any other group.
  const Activity* closed(GroupId group) const;

  std::vector<Farewell> latest_farewells() const;

 private:
  void answer(const Bulletin& question, const MemberSet& audience, Note if_unopened);
  void send_notices();

  Context& context_;
  Mesh& mesh_;
  std::map<GroupId, Arrivals> unopened_;
  std::deque<GroupId> notice_order_;  // the unopened groups that hold notices, oldest first
  size_t parked_count_ = 0;
  std::map<GroupId, Activity> closed_;
  std::deque<GroupId> closing_order_;
  std::map<GroupId, std::vector<MemberId>> unsent_notices_;
  Alarm notice_alarm_;
};

}  // namespace convoke::membership
