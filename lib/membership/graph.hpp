// This member's links in the control graph, the sparse network that carries the membership
// protocol. Members form a ring, and each is linked to a few others at distances that are powers of
// two. After a failure, repair only keeps the ring closed, which is enough to keep everyone
// connected.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "membership/context.hpp"

namespace convoke::membership {

class Graph {
 public:
  // Dials the first neighbours.
  explicit Graph(Context& context);

  void on_connected(MemberId member);
  void on_dial_failed(MemberId member);
  void on_closed(MemberId member);
  void on_heard(MemberId member) { links_[member].heard = context_.now(); }

  // The member has left or died.
  void retire(MemberId member);

  // Makes routing and repair go round the links that have been quiet for this long.
  void bypass_links_quiet_for(Duration limit);

  const std::vector<MemberId>& neighbours() const { return neighbours_; }
  const std::vector<MemberId>& missing() const { return missing_; }
  bool linked(MemberId member) const { return link_to(member).state == State::up; }
  // True even if the member has been retired.
  bool has_open_link(MemberId member) const { return link_to(member).is_open; }
  bool was_linked(MemberId member) const { return link_to(member).was_up; }
  Duration quiet_for(MemberId member) const { return context_.now() - link_to(member).heard; }

  // Whether repair dialled this member because all nearer ones had gone, rather than fallen quiet.
  bool is_next_in_line(MemberId member) const { return link_to(member).next_in_line; }

  // The neighbour to forward a routed message to, or kNobody. With a non-zero `detour`, the first
  // hop may lead away from the recipient.
  MemberId next_hop(MemberId recipient, uint32_t detour, MemberId came_from) const;

 private:
  enum class State : uint8_t { down, dialling, up, retired };

  struct Link {
    State state = State::down;
    bool is_open = false;
    bool was_up = false;
    bool next_in_line = false;
    Time heard;
    Time wait_ends = kNever;  // when repair stops waiting for it; kNever: not dialled yet
    Time redial_at;
    Duration backoff{};
  };

  const Link& link_to(MemberId member) const { return find_or_default(links_, member); }
  MemberId at_offset(int offset) const;
  int distance(MemberId from, MemberId to) const;
  bool usable(MemberId member) const { return linked(member) && quiet_for(member) < quiet_limit_; }
  void dial(MemberId member);
  void redial_if_due(MemberId member);
  void repair();
  void close_ring(int direction);
  void link_to_next_on_host();

  Context& context_;
  std::map<MemberId, Link> links_;
  std::vector<MemberId> neighbours_;
  std::vector<MemberId> missing_;
  Duration quiet_limit_ = kForever;
  Timer repair_timer_{context_.timers, [this] { repair(); }};
};

}  // namespace convoke::membership
