// A job's paths from interface to interface, with the figures of all the ranks that share each.
#pragma once

#include <algorithm>

#include "status/verdict.hpp"

namespace convoke::status {

// What some paths have carried. Each figure is per second.
struct Load {
  Load& operator+=(const Load& other);
  Load operator-(const Load& part) const;

  // The rate in bytes a second, if the bytes took this share of the time.
  double rate_in(double share) const { return std::max(bytes + forgone, 1.0) / share; }

  double paths = 0;
  double bytes = 0;
  double forgone = 0;     // the bytes that they could have carried while they were set aside
  double backlogged = 0;  // the share of time, summed over the paths; all of it while set aside
  double held_up = 0;     // the part of that which a slow reader does not explain
  double segments = 0;
  double lost_segments = 0;
};

// Only paths of one network are compared, since a cluster may have a slow one by design.
struct Network {
  auto operator<=>(const Network&) const = default;

  std::string interface;  // empty if it is its host's only one, so that all such compare alike
  bool is_far = false;
};

struct Path {
  Interface from;
  Interface to;  // empty in a sum of several
  Load load;
  double unread = 0;  // the share of time in which data that came the other way lay unread
  bool is_lost = false;
  bool is_down = false;
  Network network;
};

struct PathTable {
  explicit PathTable(const Report& report);

  std::vector<Path> paths;
  std::map<std::string, size_t> interface_counts;  // by host
  double seconds = 0;                              // the longest span of any sample
};

}  // namespace convoke::status
