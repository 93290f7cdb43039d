#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>

#include "base/error.hpp"
#include "base/time.hpp"

namespace convoke {

// Keeps the first error reported, and stops the work that holds its token. Any thread may use it.
class Trouble {
 public:
  void report(Error cause) {
    {
      const std::lock_guard lock(mutex_);
      if (cause_) return;
      cause_ = std::move(cause);
    }
    reported_.notify_all();
    stop_.request_stop();
  }

  std::stop_token token() const { return stop_.get_token(); }

  std::optional<Error> cause() const {
    const std::lock_guard lock(mutex_);
    return cause_;
  }

  void wait_for(Duration longest) {
    std::unique_lock lock(mutex_);
    reported_.wait_for(lock, longest, [this] { return cause_.has_value(); });
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable reported_;
  std::optional<Error> cause_;
  std::stop_source stop_;
};

}  // namespace convoke
