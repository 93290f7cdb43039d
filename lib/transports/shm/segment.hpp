// The layout of the segment that a rank shares with its host's other ranks: a small queue for each
// peer, then one slab of payload slots for them all. A peer writes only to slots that have been
// traded to it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/aligned_buffer.hpp"
#include "transports/transport.hpp"

namespace convoke::shm {

inline constexpr uint32_t kCellsPerQueue = 16;
inline constexpr uint32_t kSlotsPerPeer = 4;
inline constexpr uint32_t kTradedSlotsPerPeer = 3;
inline constexpr uint32_t kWindows = 64;

// Values of Cell::slot, besides a slot's number, and flags that go with one.
inline constexpr uint32_t kNoSlot = UINT32_MAX;    // the payload follows
inline constexpr uint32_t kLent = UINT32_MAX - 1;  // a Loan follows
inline constexpr uint32_t kTraded = 1U << 30;      // the receiver keeps the slot
inline constexpr uint32_t kOfReceiver = 1U << 29;  // it lies in the receiver's segment

// A payload that stays in the sender's buffer. See windows.hpp.
struct Loan {
  uint64_t offset = 0;
  uint32_t window = 0;
  uint16_t opens = 0;  // non-zero: the window now shows the next segment on the socket
  uint16_t may_overwrite = 0;
};

// Processors fetch cache lines in pairs.
inline constexpr size_t kApart = 2 * kCacheLine;

// One message. Its first cache line holds the flag, the header and 40 bytes of payload.
struct alignas(kApart) Cell {
  std::atomic<uint32_t> number;  // counts the queue's messages from 1; stored last
  uint32_t taken;                // Queue::taken, which saves the peer from fetching that line
  uint64_t tag;
  uint32_t size;
  uint32_t slot;
  std::byte payload[232];
};
static_assert(sizeof(Cell) == 256 && std::atomic<uint32_t>::is_always_lock_free);

// All that the owner tells one peer.
struct Queue {
  // Each step is longer than the last, which visits every cell. With even steps the reader's
  // prefetcher would take the next cell's line away just before its owner writes it.
  static constexpr uint32_t place_of(uint32_t message) {
    const uint32_t turn = message % kCellsPerQueue;
    return turn * (turn + 1) / 2 % kCellsPerQueue;
  }

  alignas(kApart) std::atomic<uint32_t> taken;  // how many of the peer's messages are finished with
  alignas(kApart) std::atomic<uint32_t> sleep;  // non-zero while asleep, and different each time
  std::atomic<uint32_t> recalled;  // non-zero once the owner's caller has its lent buffers back
  std::atomic<int32_t> cpu;        // 1 + the one on which the owner last waited
  alignas(kApart) std::atomic<uint32_t> claim;  // non-zero while overwriting a loan: 1 + its turn
  Cell cells[kCellsPerQueue];
};

class SegmentLayout {
 public:
  explicit SegmentLayout(const LaneShape& shape)
      : slab_offset_(round_up(sizeof(Queue) * shape.size, kPage)),
        slot_bytes_(round_up(shape.largest_message, kPage)),
        slots_((kSlotsPerPeer + kTradedSlotsPerPeer) * std::min(shape.size, kMostRanksOnHost)) {}

  // Nearly all of this is never touched, and so never exists.
  size_t bytes() const { return slot_offset(slots_); }
  uint32_t slots() const { return slots_; }
  size_t slot_bytes() const { return slot_bytes_; }
  size_t slot_offset(uint32_t slot) const { return slab_offset_ + slot * slot_bytes_; }

  static Queue* queue(std::byte* segment, int peer) {
    return reinterpret_cast<Queue*>(segment) + peer;
  }

 private:
  static constexpr size_t kPage = 4096;
  static constexpr int kMostRanksOnHost = 4096;

  size_t slab_offset_;
  size_t slot_bytes_;
  uint32_t slots_;
};

}  // namespace convoke::shm
