#pragma once

#include <cstdint>

namespace convoke {

class DeviceChannel;

// Counts the messages that a pair's GPUs have read in place, in each direction.
struct Loans {
  uint64_t given = 0;
  uint64_t taken = 0;
};

// All that a lane has started so far, with the GPU and with one peer.
struct TransferEvent {
  uint64_t ticket = 0;
  const DeviceChannel* channel = nullptr;
  Loans loans;
};

}  // namespace convoke
