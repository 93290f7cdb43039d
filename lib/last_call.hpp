// A loop makes the same blocking call again and again, and its checks would come out the same each
// time. So a communicator keeps the last one's task, ready to run.
#pragma once

#include <atomic>
#include <optional>

#include "arguments.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {

class LastCall {
 public:
  // Makes the call, unless another is still using the task. `prepare` fills in a task, which must
  // depend on nothing but the values of `arguments`.
  bool try_run(Lane& lane, const CollectiveArguments& arguments, auto prepare) {
    if (in_use_.exchange(true, std::memory_order_acquire)) return false;
    try {
      if (task_ && arguments == arguments_) {
        task_->rewind(call_);
      } else {
        prepare(task_.emplace());
        arguments_ = arguments;
        call_ = task_->call;
      }
      lane.run(*task_);
    } catch (...) {
      task_.reset();
      in_use_.store(false, std::memory_order_release);
      throw;
    }
    in_use_.store(false, std::memory_order_release);
    return true;
  }

 private:
  std::atomic<bool> in_use_ = false;
  CollectiveArguments arguments_;
  Call call_;  // before the lane added to it
  std::optional<CollectiveTask> task_;
};

}  // namespace convoke
