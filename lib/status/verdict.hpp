// Finds who or what slows a job, from its ranks' samples.
#pragma once

#include <algorithm>
#include <compare>

#include "status/report.hpp"

namespace convoke::status {

// A cause is named if it costs the ranks this share of their time.
inline constexpr double kLeastLostShare = 0.2;

// In a job's first seconds a passing disturbance is a large share, so more is needed.
inline double least_lost_share(double seconds_observed) {
  constexpr double kLeastLostSeconds = 1.5;
  return std::max(kLeastLostShare, kLeastLostSeconds / seconds_observed);
}

struct Interface {
  auto operator<=>(const Interface&) const = default;

  std::string host_name;
  std::string name;
};

struct Verdict {
  convoke_health health = CONVOKE_HEALTH_GOOD;
  std::string message;
  double lost_share = 0;
  std::vector<int> stragglers;   // the worst first
  std::vector<int> waiting_for;  // ascending
  Interface interface;           // of a link that is at fault
  Interface peer_interface;      // its other end, if the fault may be there as well
};

Verdict judge(const Report& report);

// A straggler, or a slow or lossy link, whatever the ranks are doing at this moment.
std::optional<Verdict> find_slowdown(const Report& report);

// ---- The checks behind those two. Their messages start in lower case. ----

std::optional<Verdict> find_stragglers(const Report& report);
std::optional<Verdict> find_dead_link(const Report& report);
std::optional<Verdict> find_bad_link(const Report& report);

struct StuckCall {
  Verdict verdict;
  bool is_certain = false;  // false if it may be only a late answer or an ordinary wait
};

std::optional<StuckCall> find_stuck_call(const Report& report);

std::string percent(double share);

}  // namespace convoke::status
