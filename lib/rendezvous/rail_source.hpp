// A rail is a TCP connection between two ranks through one pair of interfaces. A lane's own
// connection is rail 0. The control thread makes the others on request, and leaves them here.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke {

inline constexpr size_t kMostRails = 16;

// Any thread may use it.
class RailSource {
 public:
  struct Rail {
    size_t number = 0;  // the same at both ends
    std::string name;
    std::shared_ptr<const os::Descriptor> socket;  // the control thread may watch its route
  };

  RailSource(std::function<void()> dial, Duration peer_timeout)
      : dial_(std::move(dial)), peer_timeout_(peer_timeout) {}

  Duration peer_timeout() const { return peer_timeout_; }

  // The rails that have come since the last call. The first call starts the dialling.
  std::vector<Rail> take() {
    const std::lock_guard lock(mutex_);
    if (dial_) std::exchange(dial_, nullptr)();
    return std::exchange(arrived_, {});
  }

  void add(Rail rail) {
    const std::lock_guard lock(mutex_);
    arrived_.push_back(std::move(rail));
  }

 private:
  std::mutex mutex_;
  std::function<void()> dial_;
  const Duration peer_timeout_;
  std::vector<Rail> arrived_;
};

}  // namespace convoke
