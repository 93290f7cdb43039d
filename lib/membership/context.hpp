// The state that every part of the membership protocol shares.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <span>

#include "membership/membership.hpp"
#include "membership/timers.hpp"

namespace convoke::membership {

inline constexpr MemberId kNobody = -1;

// Tables by member or rank are sparse: a missing entry stands for the default value.
template <class Value>
const Value& find_or_default(const std::map<int, Value>& table, int key) {
  static const Value& unknown = *new Value();  // control threads outlive static destructors
  const auto found = table.find(key);
  return found == table.end() ? unknown : found->second;
}

struct Context {
  int size() const { return static_cast<int>(members.size()); }
  Time now() const { return timers.now(); }

  // Runs `action` after the current event has been handled. Calls to observers, and messages to
  // this member itself, go this way so that no part of the protocol is re-entered.
  void defer(std::function<void()> action) { deferred.push_back(std::move(action)); }

  ControlNetwork& network;
  MemberId self;
  std::span<const Member> members;
  TimerQueue timers;
  std::deque<std::function<void()>> deferred;
  std::vector<MemberId> on_host = network.members_on_host();
};

}  // namespace convoke::membership
