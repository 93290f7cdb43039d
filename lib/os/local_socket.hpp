// Abstract Unix sockets. Their names are visible in one network namespace, and end with their
// owner. All are non-blocking and close-on-exec.
#pragma once

#include <cstddef>
#include <string_view>

#include "os/descriptor.hpp"

namespace convoke::os {

inline constexpr size_t kLongestLocalName = 100;

// Gives nothing if another socket has the name.
Descriptor listen_locally(std::string_view name);

// Connects at once, or else returns nothing and sets errno: ECONNREFUSED if nobody has the name,
// EAGAIN if the listener's backlog is full.
Descriptor connect_locally(std::string_view name);

// A beacon is a socket that only holds a name. Other processes can check for the name without
// waking its owner, and so learn that it is on this host and alive.
Descriptor open_beacon(std::string_view name);

class BeaconFinder {
 public:
  enum class Lookup { present, absent, unknown };

  BeaconFinder();

  Lookup look_for(std::string_view name) const;

 private:
  Descriptor socket_;
};

}  // namespace convoke::os
