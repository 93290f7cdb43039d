#pragma once

#include <mutex>
#include <vector>

#include "progress/progress_thread.hpp"
#include "progress/request.hpp"

namespace convoke {

// Runs a lane's completion callbacks in a process that uses a GPU. One that calls the driver may
// wait for a stream that the lane holds, so the threads that drive the lane must not run it.
class CallbackThread {
 public:
  explicit CallbackThread(std::function<std::shared_ptr<void>()> owner)
      : thread_([this] { run_due(); }, std::move(owner)) {}

  // False once it has finished.
  bool take(const std::vector<Notification>& notifications) {
    std::unique_lock lock(mutex_);
    if (has_finished_) return false;
    due_.insert(due_.end(), notifications.begin(), notifications.end());
    lock.unlock();
    thread_.run_now();
    return true;
  }

  // On return all callbacks have run, unless the caller is one of them.
  void finish() {
    std::unique_lock lock(mutex_);
    has_finished_ = true;
    lock.unlock();
    thread_.stop();
    run_due();
  }

 private:
  void run_due() {
    std::unique_lock lock(mutex_);
    const std::vector<Notification> due = std::exchange(due_, {});
    lock.unlock();
    for (const Notification& notification : due) notification.run();
  }

  std::mutex mutex_;
  std::vector<Notification> due_;
  bool has_finished_ = false;
  ProgressThread thread_;
};

}  // namespace convoke
