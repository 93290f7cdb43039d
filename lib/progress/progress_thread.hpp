#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace convoke {

// Runs `work` when asked, on a thread that starts on first use. After each run the thread takes a
// nap, a short timed wait, and looks for more work before it sleeps for good. So frequent calls of
// `run_soon` only set a flag, and make no system call.
class ProgressThread {
 public:
  // The thread keeps its owner alive, since a callback in `work` may drop all other references.
  ProgressThread(std::function<void()> work, std::function<std::shared_ptr<void>()> owner)
      : work_(std::move(work)), owner_(std::move(owner)) {}

  void run_now();

  void run_soon() {
    hurried_ = true;
    due_ = true;
    if (asleep_ || dozing_) run_now();
  }

  // For work that can wait some milliseconds. Short naps would slow a caller that shares its CPU.
  void run_eventually() {
    due_ = true;
    if (asleep_) run_now();
  }

  // Ends the thread. If `work` is running, it must be about to return. `work` itself may call this.
  void stop();

 private:
  void loop();

  const std::function<void()> work_;
  const std::function<std::shared_ptr<void>()> owner_;
  std::atomic<bool> due_ = false;
  std::atomic<bool> asleep_ = true;
  std::atomic<bool> hurried_ = false;  // `run_soon` was called since the last nap began
  std::atomic<bool> dozing_ = false;   // this nap is a long one

  std::mutex mutex_;
  std::condition_variable called_;
  bool urgent_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace convoke
