#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>

#include "memory/cuda/driver.hpp"
#include "os/thread.hpp"

namespace convoke::cuda {

// A thread for the driver calls that a lane must not wait for. While a stream is held, any of them
// may block behind a call of the program's, such as cudaFree, that waits for that stream.
class DriverThread {
 public:
  // It must never be destroyed.
  explicit DriverThread(Context context) : context_(context) {}

  template <class Function>
  auto run(Function function) {
    const auto task = std::make_shared<std::packaged_task<decltype(function())()>>(
        [this, function = std::move(function)] {
          const InContext scope(context_);
          return function();
        });
    auto outcome = task->get_future();
    const std::lock_guard lock(mutex_);
    if (!started_) os::start_thread("convoke-cuda", [this] { loop(); }).detach();
    started_ = true;
    waiting_.emplace_back([task] { (*task)(); });
    added_.notify_one();
    return outcome;
  }

 private:
  [[noreturn]] void loop() {
    while (true) next()();
  }

  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [this] { return !waiting_.empty(); });
    std::function<void()> function = std::move(waiting_.front());
    waiting_.pop_front();
    return function;
  }

  Context context_;
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> waiting_;
  bool started_ = false;
};

}  // namespace convoke::cuda
