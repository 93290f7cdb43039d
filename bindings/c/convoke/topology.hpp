// A machine's parts, and the distances between them. Part of convoke.hpp.
#pragma once

#include <memory>

#include "../convoke.h"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

class Topology {
 public:
  // Of this machine, or of an hwloc XML export.
  explicit Topology(const char* xml_file = nullptr) {
    convoke_topology* topology = nullptr;
    detail::check(convoke_topology_create(xml_file, &topology));
    handle_.reset(topology, convoke_topology_destroy);
  }

  int size() const { return convoke_topology_size(handle()); }

  // Its strings live as long as the topology.
  convoke_part operator[](int number) const {
    convoke_part part = CONVOKE_PART_INIT;
    detail::check(convoke_topology_part(handle(), number, &part));
    return part;
  }

  convoke_distance distance(int from, int to) const {
    convoke_distance distance = CONVOKE_DISTANCE_SELF;
    detail::check(convoke_topology_distance(handle(), from, to, &distance));
    return distance;
  }

  convoke_topology* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<convoke_topology> handle_;
};

}  // namespace v1
}  // namespace convoke
