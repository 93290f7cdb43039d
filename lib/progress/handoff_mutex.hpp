#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

namespace convoke {

// A mutex that a busy holder can hand to a waiting thread. Uncontended, it costs one atomic
// exchange. Waiters poll instead of blocking, since the holder offers it after every step and
// unlocks it before sleeping.
class HandoffMutex {
 public:
  void lock() {
    if (locked_.exchange(true, std::memory_order_acquire)) wait_for_turn();
  }

  void unlock() { locked_.store(false, std::memory_order_release); }

  // Gives a waiting thread its turn, if there is one. Unlocking and locking again would not do
  // that, since the holder would nearly always win the race.
  void let_others_in() {
    if (waiting_.load(std::memory_order_relaxed) == 0) return;
    const uint32_t seen = turns_;
    unlock();
    wait_until([&] { return turns_ != seen; });
    lock();
  }

 private:
  [[gnu::noinline]] void wait_for_turn() {
    ++waiting_;
    wait_until([this] { return !locked_.exchange(true, std::memory_order_acquire); });
    --waiting_;
    ++turns_;
  }

  // Yields at first, and then sleeps: a user's operator can make a step last long, and yielding
  // alone would starve a holder of lower priority.
  template <class Condition>
  [[gnu::noinline]] static void wait_until(Condition holds) {
    constexpr int kYields = 200;
    for (int tries = 0; !holds(); tries += tries < kYields ? 1 : 0) {
      if (tries < kYields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  }

  std::atomic<bool> locked_ = false;
  std::atomic<uint32_t> waiting_ = 0;
  std::atomic<uint32_t> turns_ = 0;
};

}  // namespace convoke
