// Watches this member's neighbours, and keeps track of which members are still there.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "membership/router.hpp"

namespace convoke::membership {

// A member that is only suspected of being disconnected has this long to refute it.
inline constexpr Duration kTimeToRefute = 1s;

class Liveness {
 public:
  Liveness(Context& context, Graph& graph, Router& router, Heartbeat heartbeat,
           std::function<void()> after_heartbeat);

  void on_connected(MemberId member) { suspicions_.erase(member); }
  void on_link_closed(MemberId member);
  void on_dial_failed(MemberId member, const Purpose& purpose, const DialFailure& failure);
  void on_heartbeat(const Heartbeat& heartbeat);
  void on_state(MemberId member, const MemberState& state);
  void on_silence(MemberId member);

  // Tells the author of a query what this member's links to the `unresponsive` members show.
  void report_links(Topic query, const RangeSet& unresponsive);

  void say_goodbye(std::vector<ClosedGroup> closed_groups);

  struct Peer {
    MemberState state;
    Time state_since;
    Time silence_announced = Time::min();
    Time next_silence_check;
  };

  const Peer& peer(MemberId member) const { return find_or_default(peers_, member); }
  const std::map<MemberId, Peer>& known_peers() const { return peers_; }

  // The shortest that any member has set, since each relies on others to watch most of its peers.
  Duration peer_timeout() const { return heartbeat_.peer_timeout; }
  Duration heartbeat_interval() const {
    return std::max<Duration>(std::min(peer_timeout() / 8, heartbeat_.longest_interval), 10ms);
  }

 private:
  // It is announced when due, unless the member connects or says goodbye first.
  struct Suspicion {
    Presence presence;
    Time due;
  };

  void send_heartbeat();
  void watch_for_silence();
  void suspect(MemberId member, Presence presence, Duration delay);
  void announce_due_suspicions();
  void give_up_on_unrefuted();
  void confirm_deaths();
  void announce(MemberId member, MemberState state);

  Context& context_;
  Graph& graph_;
  Router& router_;
  Heartbeat heartbeat_;
  std::function<void()> after_heartbeat_;
  std::map<MemberId, Peer> peers_;
  std::map<MemberId, Suspicion> suspicions_;
  std::set<MemberId> absent_here_;  // members on this host that may have died
  Duration confirm_pause_{};
  Timer confirm_timer_{context_.timers, [this] { confirm_deaths(); }};
  Timer heartbeat_timer_{context_.timers, [this] { send_heartbeat(); }};
  Timer refutation_timer_{context_.timers, [this] { give_up_on_unrefuted(); }};
  Timer silence_timer_{context_.timers, [this] { watch_for_silence(); }};
  Timer suspicion_timer_{context_.timers, [this] { announce_due_suspicions(); }};
};

}  // namespace convoke::membership
