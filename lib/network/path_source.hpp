// How a lane gets further connections to a peer. A rail is a route between two ranks through one
// pair of interfaces, and a flow is a TCP connection on it. A lane's own connection is the first
// flow of rail 0. The control thread dials the others on request, and queues them here.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/time.hpp"
#include "network/failover/lane_socket.hpp"
#include "network/tls.hpp"

namespace convoke {

inline constexpr size_t kMostRails = 16;
inline constexpr size_t kMostFlows = 16;  // on each rail

// Any thread may use it.
class PathSource {
 public:
  struct Path {
    size_t rail = 0;  // the same number at both ends
    bool is_further_flow = false;
    bool dialled_here = false;
    std::shared_ptr<network::LaneSocket> socket;  // null if this end's dial of a flow has failed
    std::unique_ptr<network::Tls> tls;            // null if the socket carries plain text
  };

  // The lane's scheduler's measurement of a rail.
  struct alignas(8) Rate {
    float bytes_per_second = 0;  // 0: it is not measured yet
    bool is_set_aside = false;
  };

  // `dial_rails` dials the first flow of every other rail. Only the end that dialled a rail's first
  // flow may call `dial_flow` for it.
  const std::function<void()> dial_rails;
  const std::function<void(size_t rail)> dial_flow;
  const bool dialled_first_here;
  const Duration peer_timeout;

  PathSource(std::function<void()> rails, std::function<void(size_t)> flow, bool dialled_here,
             Duration timeout)
      : dial_rails(std::move(rails)),
        dial_flow(std::move(flow)),
        dialled_first_here(dialled_here),
        peer_timeout(timeout) {}

  void add(Path path) {
    const std::lock_guard lock(mutex_);
    arrived_.push_back(std::move(path));
    has_arrivals_ = true;
  }

  bool has_arrivals() const { return has_arrivals_.load(std::memory_order_relaxed); }

  std::vector<Path> take() {
    const std::lock_guard lock(mutex_);
    has_arrivals_ = false;
    return std::exchange(arrived_, {});
  }

  // This host's interface on a rail.
  void set_interface(size_t rail, std::string name) {
    const std::lock_guard lock(mutex_);
    if (rail >= interfaces_.size()) interfaces_.resize(rail + 1);
    interfaces_[rail] = std::move(name);
  }

  std::string interface(size_t rail) const {
    const std::lock_guard lock(mutex_);
    return rail < interfaces_.size() ? interfaces_[rail] : "";
  }

  void set_rate(size_t rail, Rate rate) { rates_.at(rail).store(rate, std::memory_order_relaxed); }
  Rate rate(size_t rail) const { return rates_.at(rail).load(std::memory_order_relaxed); }

 private:
  std::array<std::atomic<Rate>, kMostRails> rates_;
  mutable std::mutex mutex_;
  std::atomic<bool> has_arrivals_ = false;
  std::vector<Path> arrived_;
  std::vector<std::string> interfaces_;
};

}  // namespace convoke
