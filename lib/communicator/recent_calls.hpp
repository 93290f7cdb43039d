// A loop makes the same blocking calls again and again, and their checks would come out the same
// each time. So a communicator keeps a few recent calls' tasks, ready to run.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "communicator/arguments.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {

class RecentCalls {
 public:
  // Makes the call, or returns false if another call is using its cache entry. `prepare` fills in a
  // task, which must depend on nothing but the values of `arguments`.
  bool try_run(Lane& lane, const CollectiveArguments& arguments, auto prepare) {
    Entry& entry = entry_for(arguments);
    if (entry.in_use.exchange(true, std::memory_order_acquire)) return false;
    try {
      if (entry.task && arguments == entry.arguments) {
        entry.task->rewind();
      } else {
        prepare(entry.task.emplace());
        entry.arguments = arguments;
      }
      lane.run(*entry.task);
    } catch (...) {
      entry.task.reset();
      entry.in_use.store(false, std::memory_order_release);
      throw;
    }
    entry.in_use.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct Entry {
    std::atomic<bool> in_use = false;
    CollectiveArguments arguments;
    std::optional<CollectiveTask> task;
  };

  Entry& entry_for(const CollectiveArguments& arguments) {
    const size_t kind =
        static_cast<size_t>(arguments.operation) + static_cast<size_t>(arguments.root);
    return entries_[kind % entries_.size()];
  }

  std::array<Entry, 8> entries_;
};

}  // namespace convoke
