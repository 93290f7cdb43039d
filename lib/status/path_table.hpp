// A job's paths from interface to interface, with the figures of all the ranks that share each.
#pragma once

#include "status/verdict.hpp"

namespace convoke::status {

// What some paths have carried. Each figure is for one second.
struct Load {
  Load& operator+=(const Load& other);
  Load operator-(const Load& part) const;

  double paths = 0;
  double bytes = 0;
  double backlogged = 0;  // summed over the paths. A path that is set aside counts as full
  double unread = 0;      // likewise, of what came the other way
  double segments = 0;
  double lost_segments = 0;
};

struct Path {
  Interface from;
  Interface to;  // empty in a sum of several
  Load load;
  bool is_lost = false;
  bool is_down = false;

  // Only paths of one network are compared, since a cluster may have a slow one by design. A host's
  // only interface needs no name for that.
  std::pair<std::string, bool> network;  // the interface's name, and whether it leaves the site
};

struct PathTable {
  explicit PathTable(const Report& report);

  std::vector<Path> paths;
  std::map<std::string, size_t> interface_counts;  // by host
  double seconds = 0;                              // the longest span of any sample
};

}  // namespace convoke::status
