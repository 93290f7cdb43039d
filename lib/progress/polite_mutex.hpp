#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

namespace convoke {

// A mutex that a busy holder can pass on. Unlocking and locking again would not do that, since the
// holder would nearly always win the race against a thread that has to wake first.
class PoliteMutex {
 public:
  void lock() {
    if (mutex_.try_lock()) return;
    ++waiting_;
    mutex_.lock();
    --waiting_;
    ++handovers_;
  }

  void unlock() { mutex_.unlock(); }

  // Gives a waiting thread its turn, if there is one.
  void let_others_in() {
    if (waiting_.load(std::memory_order_relaxed) == 0) return;
    const uint32_t seen = handovers_;
    unlock();
    while (handovers_ == seen) std::this_thread::yield();
    lock();
  }

 private:
  std::mutex mutex_;
  std::atomic<uint32_t> waiting_ = 0;
  std::atomic<uint32_t> handovers_ = 0;
};

}  // namespace convoke
