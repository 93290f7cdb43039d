#pragma once

#include <cstdint>

namespace convoke {

class DeviceChannel;

// Counts the messages between two ranks that are read in place, from the sender's outbox.
struct OutboxReads {
  uint64_t by_peer = 0;
  uint64_t by_this_rank = 0;
};

// Marks the work that a lane has started so far, on the GPU and with one peer, so that a call can
// wait for exactly that work.
struct TransferEvent {
  uint64_t ticket = 0;
  const DeviceChannel* channel = nullptr;
  OutboxReads reads;
};

}  // namespace convoke
