#include "jobs.hpp"

#include <c10/util/Exception.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace convoke::pytorch {
namespace {

constexpr std::chrono::seconds kLongestIdling(10);

// A job may wait for a later one, so up to this many get a thread each at once. Beyond that, the
// pool grows only while no job ends: a burst of messages must not start a thread for each.
constexpr size_t kReadyThreads = 16;
constexpr std::chrono::microseconds kStallForEachThread(500);

class Pool {
 public:
  // Never destroyed, since its threads are detached. A forked child has none, and starts afresh.
  static Pool& instance() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void add(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    if (python_is_exiting()) return;  // the job is neither run nor freed: both may take the GIL
    if (++unfinished_ <= threads_) return added_.notify_one();
    if (threads_ < kReadyThreads) return add_thread();
    if (is_watched_) return;
    std::thread([this] { grow_while_stalled(); }).detach();
    is_watched_ = true;
  }

  bool finish(Milliseconds limit) {
    std::unique_lock lock(mutex_);
    return finished_.wait_for(lock, limit, [this] { return unfinished_ == 0; });
  }

 private:
  void add_thread() {
    std::thread([this] { serve(); }).detach();
    ++threads_;
  }

  void grow_while_stalled() {
    std::unique_lock lock(mutex_);
    while (unfinished_ > threads_ && !python_is_exiting()) {
      const uint64_t ended_before = ended_;
      const auto stall = kStallForEachThread * threads_;
      lock.unlock();
      std::this_thread::sleep_for(stall);
      lock.lock();
      if (ended_ != ended_before) continue;
      for (const size_t wanted = std::min(unfinished_, 2 * threads_); threads_ < wanted;)
        add_thread();
    }
    is_watched_ = false;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (added_.wait_for(lock, kLongestIdling, [this] { return !jobs_.empty(); }) &&
           !python_is_exiting()) {
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      try {
        job();
      } catch (const std::exception& error) {
        TORCH_WARN("a future's callback failed: ", error.what());
      }
      job = nullptr;  // freeing its tensors may take the GIL
      lock.lock();
      ++ended_;
      if (--unfinished_ == 0) finished_.notify_all();
    }
    --threads_;
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::condition_variable finished_;
  std::deque<std::function<void()>> jobs_;
  size_t unfinished_ = 0;
  size_t threads_ = 0;
  uint64_t ended_ = 0;
  bool is_watched_ = false;
};

}  // namespace

void run_later(std::function<void()> job) { Pool::instance().add(std::move(job)); }

bool jobs_end_within(Milliseconds limit) { return Pool::instance().finish(limit); }

}  // namespace convoke::pytorch
