#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda/kernels.hpp"

namespace convoke::cuda {

// Small structs in pinned memory, which is too slow to allocate for each call. Any thread may use
// it. It must never be destroyed.
template <class T>
class PinnedPool {
 public:
  bool is_empty() {
    const std::lock_guard lock(mutex_);
    return free_.empty();
  }

  // It calls the driver if the pool is empty, and then needs a current context.
  std::shared_ptr<T> take(const T& contents) {
    constexpr size_t kAtATime = (size_t{256} << 10) / sizeof(T);
    std::unique_lock lock(mutex_);
    if (free_.empty()) {
      lock.unlock();
      auto* more = reinterpret_cast<T*>(allocate_pinned(kAtATime * sizeof(T)));
      lock.lock();
      for (size_t i = 0; i < kAtATime; ++i) free_.push_back(more + i);
    }
    T* item = new (free_.back()) T(contents);
    free_.pop_back();
    lock.unlock();
    return {item, [this](T* returned) {
              const std::lock_guard guard(mutex_);
              free_.push_back(returned);
            }};
  }

 private:
  std::mutex mutex_;
  std::vector<T*> free_;
};

}  // namespace convoke::cuda
