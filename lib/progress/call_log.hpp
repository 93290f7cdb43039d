#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <vector>

#include "base/call.hpp"

namespace convoke {

// A rank's last collectives. One thread records at a time and takes no lock; any thread may read.
class CallLog {
 public:
  // Calls come in the order of their sequence numbers.
  void record(const Call& call) {
    // Word by word, since a wider load would wait for the stores that have just made the call.
    Entry& entry = ring_[call.sequence % kLength];
    entry[0].store(call.sequence, std::memory_order_release);
    entry[1].store(call.count, std::memory_order_release);
    entry[2].store(call.detail, std::memory_order_release);
    uint64_t kind = 0;
    std::memcpy(&kind, reinterpret_cast<const std::byte*>(&call) + 3 * sizeof kind, sizeof kind);
    entry[3].store(kind, std::memory_order_release);
    last_.store(call.sequence, std::memory_order_release);
  }

  void finish(uint64_t sequence) { finished_.store(sequence, std::memory_order_release); }
  uint64_t finished() const { return finished_.load(std::memory_order_acquire); }

  // Oldest first.
  std::vector<Call> recent() const {
    std::vector<Call> calls;
    const uint64_t last = last_.load(std::memory_order_acquire);
    for (uint64_t sequence = last < kLength ? 1 : last - kLength + 1; sequence <= last;
         ++sequence) {
      const Entry& entry = ring_[sequence % kLength];
      // The sequence number is written first and read last, so it shows any overwriting.
      Words words;
      for (size_t i = words.size(); i-- > 0;) words[i] = entry[i].load(std::memory_order_acquire);
      if (words[0] == sequence) calls.push_back(std::bit_cast<Call>(words));
    }
    return calls;
  }

 private:
  static constexpr uint64_t kLength = 32;
  using Words = std::array<uint64_t, sizeof(Call) / sizeof(uint64_t)>;
  using Entry = std::array<std::atomic<uint64_t>, std::tuple_size_v<Words>>;
  static_assert(offsetof(Call, sequence) == 0 && offsetof(Call, count) == 8 &&
                offsetof(Call, detail) == 16 && sizeof(Call) == 32);

  std::array<Entry, kLength> ring_ = {};
  std::atomic<uint64_t> last_ = 0;
  std::atomic<uint64_t> finished_ = 0;
};

}  // namespace convoke
