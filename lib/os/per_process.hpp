#pragma once

#include <atomic>
#include <memory>

#include "os/descriptor.hpp"

namespace convoke::os {

// This process's one T, which is never destroyed. A forked child starts afresh: it has none of the
// parent's threads, and may have inherited a locked mutex.
template <class T>
T& per_process() {
  struct Instance {
    T value;
    uint32_t generation = fork_generation();
    Instance* inherited = nullptr;  // kept reachable, for leak checkers
  };
  static std::atomic<Instance*> current = nullptr;
  Instance* seen = current.load();
  if (seen != nullptr && seen->generation == fork_generation()) return seen->value;
  auto fresh = std::make_unique<Instance>();
  fresh->inherited = seen;
  return current.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
}

}  // namespace convoke::os
