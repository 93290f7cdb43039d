// The shape of the control graph. Members form a ring, and each is linked to those at a few
// distances from it: 1, 2, 4, 8, 16 in a small job, and 1, 2, 8, 32, 128... in a large one. The
// meeting's tree uses the same links, so it needs no other pair to be reachable.
#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace convoke::network {

// Connections are most of the cost of starting a large job. Steps of four halve them, and still
// leave any member within log2(size) hops.
inline int next_distance(int distance, int size) {
  return distance * (size > 32 && distance > 1 ? 4 : 2);
}

inline bool is_link_distance(int distance, int size) { return 2 * distance <= size; }

// How long the higher end of a link waits to be dialled before it dials too, which wastes a
// handshake. It is longer in a large job, whose ranks may share a few cores.
inline Duration head_start(int size) {
  return std::chrono::milliseconds(std::clamp(5 * size, 100, 2000));
}

}  // namespace convoke::network
