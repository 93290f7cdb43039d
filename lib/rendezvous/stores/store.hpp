// The key-value store that one rank uses for one meeting.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "network/address.hpp"
#include "network/event_loop.hpp"
#include "network/join_options.hpp"
#include "rendezvous/meeting_clock.hpp"

namespace convoke {

inline constexpr size_t kLongestKey = 128;
inline constexpr size_t kLargestValue = size_t{17} << 20;  // a block of the largest entries
inline constexpr Time kAtOnce = Time();

// How long a client that has hung up waits before it connects again. That limits the store to a
// thousand connections a second.
inline Duration reconnect_interval(int size) {
  return std::chrono::milliseconds(std::max(size, 1000));
}

class Store {
 public:
  virtual ~Store() = default;

  // Waits for the store to come up.
  virtual Async<> open() { co_return; }

  // Replaces the value as a whole. Others see one rank's changes in the order that it made them.
  virtual Async<> set(std::string key, std::string value) = 0;

  // It may wait for an absent key up to `until`, or give nothing at once.
  virtual Async<std::optional<std::string>> get(std::string key, Time until) = 0;

  virtual Async<> remove(std::string key) = 0;

  // This rank will make no request for a while, so the store may hang up. Returns the earliest time
  // for its next request.
  virtual Time go_idle() { return {}; }

  // This rank has finished with the store. Returns the last `remark`.
  virtual std::string close() { return remark(); }

  // Whether the coordinator serves it, so that it starts empty and ends with the meeting.
  virtual bool is_transient() const { return false; }

  // The address from which this rank reached the store.
  virtual std::optional<network::IpAddress> local_address() const { return std::nullopt; }

  // A clause that may explain why ranks are missing, or "".
  virtual std::string remark() const { return ""; }

  // How many requests it has made, counting each try at an absent key.
  uint64_t requests() const { return requests_; }

 protected:
  uint64_t requests_ = 0;
};

// For a participant's messages: "rank 0", or "the first rank on node7".
std::string name_coordinator(const JoinOptions& options);

// The arguments must outlive the store.
using StoreMaker = std::unique_ptr<Store>(const JoinOptions& options, network::EventLoop& loop,
                                          const MeetingClock& clock);
StoreMaker make_store, make_served_store, make_store_client, make_file_store, make_redis_store,
    make_custom_store;

}  // namespace convoke
