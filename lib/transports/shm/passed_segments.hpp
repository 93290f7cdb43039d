// Limits how many segments a rank has passed to its peers that they have not received yet.
//
// Linux lets a user have only `ulimit -n` descriptors in flight. A slab or a zero-copy buffer only
// saves copies, and may wait long for its peer, so these must leave room for the segments of new
// connections.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "os/shared_memory.hpp"
#include "transports/shm/segment.hpp"

namespace convoke::shm {

class PassedSegments {
 public:
  // The message that a segment accompanies. Once the peer has taken that, it has the segment.
  struct Envelope {
    int socket;
    const Queue* peer;
    uint32_t message;  // how many were sent before it
  };

  // All the ranks together take a quarter of the limit.
  explicit PassedSegments(int ranks) {
    rlimit limit = {};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    most_ = std::max<size_t>(limit.rlim_cur / 4 / ranks, 1);
  }

  // False if it cannot be passed now.
  bool pass(const os::Descriptor& segment, Envelope envelope) {
    std::erase_if(in_flight_, [](const Envelope& earlier) {
      const uint32_t taken = earlier.peer->taken.load(std::memory_order_relaxed);
      return static_cast<int32_t>(taken - earlier.message) > 0;
    });
    if (in_flight_.size() >= most_ || !os::send_descriptor(envelope.socket, segment)) return false;
    in_flight_.push_back(envelope);
    return true;
  }

  // The channel is closing.
  void forget(const Queue& peer) {
    std::erase_if(in_flight_, [&](const Envelope& envelope) { return envelope.peer == &peer; });
  }

 private:
  size_t most_;
  std::vector<Envelope> in_flight_;
};

}  // namespace convoke::shm
