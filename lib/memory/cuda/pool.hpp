#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace convoke::cuda {

// Room for small structs in pinned or device memory, which is too slow to allocate for each call.
// Any thread may use it. It must never be destroyed.
template <class T>
class Pool {
 public:
  explicit Pool(std::byte* (*allocate)(size_t bytes)) : allocate_(allocate) {}

  bool is_empty() {
    const std::lock_guard lock(mutex_);
    return free_.empty();
  }

  // The contents are left as they were. It calls the driver if the pool is empty.
  std::shared_ptr<T> take() {
    constexpr size_t kAtATime = (size_t{256} << 10) / sizeof(T);
    std::unique_lock lock(mutex_);
    if (free_.empty()) {
      lock.unlock();
      auto* more = reinterpret_cast<T*>(allocate_(kAtATime * sizeof(T)));
      lock.lock();
      for (size_t i = 0; i < kAtATime; ++i) free_.push_back(more + i);
    }
    T* item = free_.back();
    free_.pop_back();
    lock.unlock();
    return {item, [this](T* returned) {
              const std::lock_guard guard(mutex_);
              free_.push_back(returned);
            }};
  }

 private:
  std::byte* (*allocate_)(size_t bytes);
  std::mutex mutex_;
  std::vector<T*> free_;
};

}  // namespace convoke::cuda
