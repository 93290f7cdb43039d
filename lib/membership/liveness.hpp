// Watches this member's neighbours, and keeps track of which members are still there.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "membership/mesh.hpp"

namespace convoke::membership {

class Liveness {
 public:
  // `on_beat` runs with each heartbeat.
  Liveness(Context& context, Graph& graph, Mesh& mesh, Duration peer_timeout,
           std::function<void()> on_beat);

  void on_connected(MemberId member);
  void on_link_closed(MemberId member);
  void on_dial_failed(MemberId member, const Purpose& purpose, const DialFailure& failure);
  void on_heartbeat(const Heartbeat& heartbeat);
  void on_fate(MemberId member, const Fate& fate);
  void on_silence(MemberId member);

  void say_goodbye(std::vector<Farewell> farewells);

  const Fate& fate(MemberId member) const { return members_[member].fate; }
  Time fate_learned(MemberId member) const { return members_[member].learned; }
  // Whether its host had stopped answering, when last looked at.
  bool was_cut_off(MemberId member) const { return members_[member].cut_off; }
  std::vector<Sighting> sightings(const MemberSet& wanted) const;

  // The shortest of any member's, since a member relies on others to watch most of its peers.
  Duration peer_timeout() const { return peer_timeout_; }
  Duration heartbeat_interval() const;

 private:
  struct Knowledge {
    Fate fate;
    Time learned;
    Time silence_reported = Time::min();
    bool cut_off = false;
  };

  // Is posted when due, unless better news comes first.
  struct Presumption {
    Presence presence;
    Time due;
  };

  void beat();
  void watch_for_silence();
  void presume(MemberId member, Presence presence, Duration delay);
  void post_due_presumptions();
  void post(MemberId member, Fate fate);

  Context& context_;
  Graph& graph_;
  Mesh& mesh_;
  Duration peer_timeout_;
  std::function<void()> on_beat_;
  std::vector<Knowledge> members_;
  std::map<MemberId, Presumption> presumptions_;
  std::map<MemberId, Time> next_silence_report_;
  Alarm beat_alarm_;
  Alarm silence_alarm_;
  Alarm presumption_alarm_;
};

}  // namespace convoke::membership
