#include "progress/progress_thread.hpp"

#include <chrono>

#include "os/thread.hpp"

namespace convoke {

void ProgressThread::run_now() {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    if (!thread_.joinable()) {
      thread_ = os::start_thread("convoke-async", [this, owner = owner_()] { loop(); });
    }
    urgent_ = true;
    asleep_ = false;
    dozing_ = false;
  }
  called_.notify_one();
}

void ProgressThread::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  called_.notify_one();
  if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
  if (thread_.joinable()) thread_.join();
}

void ProgressThread::loop() {
  constexpr std::chrono::microseconds kNap(250);
  constexpr std::chrono::microseconds kDoze(5000);
  const auto called = [this] { return urgent_ || stopped_; };
  std::unique_lock lock(mutex_);
  while (true) {
    // Either `run_soon` sees dozing_, or this sees its hurried_.
    dozing_ = true;
    if (hurried_.exchange(false)) dozing_ = false;
    if (!called_.wait_for(lock, dozing_ ? kDoze : kNap, called)) {
      // Either `run_soon` sees asleep_, or this sees its due_.
      asleep_ = true;
      if (!due_) called_.wait(lock, called);
      asleep_ = false;
    }
    if (stopped_) return;
    urgent_ = false;
    dozing_ = false;
    due_ = false;
    lock.unlock();
    work_();
    lock.lock();
  }
}

}  // namespace convoke
