// The layout of the segment that two ranks share: a queue in each direction, and then each rank's
// payload slots. A rank writes only its own slots, and those traded to it (see pair_slots.hpp).
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/aligned_buffer.hpp"
#include "transports/transport.hpp"

namespace convoke::shm {

inline constexpr uint32_t kCellsPerQueue = 16;
inline constexpr uint32_t kSlotsPerPeer = 4;
inline constexpr uint32_t kTradedSlotsPerPeer = 3;
inline constexpr uint32_t kRegionsPerChannel = 64;

// Cell::slot is one of the first two values, or else a slot's number with any of the flags.
inline constexpr uint32_t kNoSlot = UINT32_MAX;        // the payload is in the cell
inline constexpr uint32_t kZeroCopy = UINT32_MAX - 1;  // the cell holds a BufferRef
inline constexpr uint32_t kTraded = 1U << 30;          // the receiver keeps the slot
inline constexpr uint32_t kInSlab = 1U << 29;          // the slot is in the sender's slab
inline constexpr uint32_t kOffersSlab = 1U << 28;  // the next segment on the socket is that slab

constexpr uint32_t number_of(uint32_t slot) { return slot & ~(kTraded | kInSlab | kOffersSlab); }

// Zero copy: where a payload lies in the sender's own buffer. See shared_regions.hpp.
struct BufferRef {
  uint64_t offset = 0;
  uint32_t index = 0;
  uint16_t opens = 0;  // non-zero: map the next segment on the socket at this index
  uint16_t may_overwrite = 0;
};

// Processors fetch cache lines in pairs.
inline constexpr size_t kApart = 2 * kCacheLine;

// One message. Its first cache line holds the flag, the header and 40 bytes of payload.
struct alignas(kApart) Cell {
  std::atomic<uint32_t> number;  // counts the queue's messages from 1; stored last
  uint32_t taken;                // a copy of Queue::taken, which saves the peer a cache miss
  uint64_t tag;
  uint32_t size;
  uint32_t slot;
  std::byte payload[232];
};
static_assert(sizeof(Cell) == 256 && std::atomic<uint32_t>::is_always_lock_free);

// Everything that one rank, the queue's owner, writes for its peer to read.
struct Queue {
  // The cell of a message. The stride grows by one each time, which still visits every cell. With a
  // constant stride, the reader's prefetcher would take the next cell's line just before it is
  // written.
  static constexpr uint32_t place_of(uint32_t message) {
    const uint32_t turn = message % kCellsPerQueue;
    return turn * (turn + 1) / 2 % kCellsPerQueue;
  }

  alignas(kApart) std::atomic<uint32_t> taken;  // how many of the peer's messages are finished with
  alignas(kApart) std::atomic<uint32_t> sleep;  // non-zero while asleep, and different each time
  std::atomic<uint32_t> revoked;  // non-zero once the owner has failed and taken its buffers back
  std::atomic<int32_t> cpu;       // 1 + the CPU on which the owner last waited
  // While writing to the peer's buffer: 1 + the message's index in the queue.
  alignas(kApart) std::atomic<uint32_t> overwriting;
  alignas(kApart) std::atomic<bool> maps_buffers;  // the owner is willing to map the peer's buffers
  std::atomic<bool> maps_slab;                     // it has mapped the peer's slab
  Cell cells[kCellsPerQueue];
};

// Side 0 is the lower rank's. A slot's pages exist only once they are touched.
class SegmentLayout {
 public:
  static constexpr uint32_t kSlotsPerSide = kSlotsPerPeer + kTradedSlotsPerPeer;
  static constexpr uint32_t kSlots = 2 * kSlotsPerSide;

  constexpr explicit SegmentLayout(size_t largest_message)
      : slot_bytes_(round_up(largest_message, kPage)) {}

  constexpr size_t bytes() const { return slot_offset(kSlots); }
  constexpr size_t slot_bytes() const { return slot_bytes_; }
  constexpr size_t slot_offset(uint32_t slot) const {
    return round_up(2 * sizeof(Queue), kPage) + slot * slot_bytes_;
  }

  static Queue& queue(std::byte* segment, int side) {
    return reinterpret_cast<Queue*>(segment)[side];
  }

  // A side's slots for trading follow those that it keeps.
  static uint32_t first_slot(int side) { return side * kSlotsPerSide; }

 private:
  static constexpr size_t kPage = 4096;

  size_t slot_bytes_;
};

}  // namespace convoke::shm
