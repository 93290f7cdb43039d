// Opens the connections of a group's lanes, and tells the group when ranks depart. If a dial does
// not get through, it asks the peer to dial back, so only one direction has to work.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "membership/diagnosis.hpp"

namespace convoke::membership {

class LaneConnector {
 public:
  LaneConnector(OpenGroup& group, Diagnosis& diagnosis) : group_(group), diagnosis_(diagnosis) {}

  void connect(LaneId lane, int rank);
  void on_connected(LaneId lane, int rank, Connection connection);
  void on_dial_failed(LaneId lane, int rank, const DialFailure& failure);
  void on_dial_back_failed(int rank, const DialFailed& failure);
  void on_unreachable(int rank, const std::string& reason);

  // The rank's presence changed at the time given.
  void on_presence(int rank, Time since);

 private:
  using Key = std::pair<int, LaneId>;  // ordered by rank first

  struct Attempt {
    Time next_request;
    uint32_t requests = 0;
    std::optional<DialFailure> our_failure;
    std::optional<std::string> their_failure;
  };

  void on_timer();
  void request_dial_back(Key key, Attempt& attempt);
  void fail_if_both_failed(Key key, const Attempt& attempt);
  void fail_for_shortage(int rank, LaneId lane, const std::string& cause);
  Time departure_due(int rank, Time since) const;
  void tell_departure(int rank);
  Call waiting_call(LaneId lane) const;

  OpenGroup& group_;
  Diagnosis& diagnosis_;
  std::map<Key, Attempt> attempts_;
  std::set<Key> connected_;
  std::map<int, Time> departing_;  // since when
  std::set<int> departed_;
  Timer timer_{group_.context.timers, [this] { on_timer(); }};
};

}  // namespace convoke::membership
