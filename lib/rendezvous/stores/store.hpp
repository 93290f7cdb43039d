// The key-value store that one rank uses for one meeting. A single thread calls it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/time.hpp"
#include "network/join_options.hpp"
#include "rendezvous/stores/waiter.hpp"

namespace convoke {

inline constexpr size_t kLongestKey = 128;
inline constexpr size_t kLargestCard = 64 << 10;
inline constexpr size_t kLargestGuestValue = kLargestCard + 1024;  // from any rank but rank 0
inline constexpr size_t kLargestValue = 256 << 20;

inline constexpr Time kAtOnce = Time();

class Store {
 public:
  virtual ~Store() = default;

  // Replaces the value as a whole. Others see one rank's changes in the order that it made them.
  virtual void set(const std::string& key, const std::string& value) = 0;

  // Looks at least once, and waits for an absent key up to `until`.
  virtual std::optional<std::string> get(const std::string& key, Time until) = 0;

  // A store that cannot remove keys keeps them.
  virtual void remove(const std::string& key) = 0;

  // Whether rank 0 serves it, so that it starts empty and ends with the meeting.
  virtual bool transient() const { return false; }

  // On rank 0, keeps a transient store going until everyone who wrote to it has hung up.
  virtual void linger(Time /*until*/) {}

  // The IP address by which this rank reached the store, if it used one.
  virtual std::string local_address() const { return ""; }

  // A clause that may explain why ranks are missing, or "".
  virtual std::string remark() const { return ""; }

  // Each try at an absent key counts.
  uint64_t requests() const { return requests_; }

 protected:
  uint64_t requests_ = 0;
};

// A store that cannot be relied on to wait for a key.
class PolledStore : public Store {
 public:
  std::optional<std::string> get(const std::string& key, Time until) final;

 protected:
  explicit PolledStore(const Waiter& waiter) : waiter_(waiter) {}

  virtual std::optional<std::string> try_get(const std::string& key, Time until) = 0;

  const Waiter& waiter_;
};

// For a guest's messages: "rank 0", or "the first rank on node7".
std::string name_chair(const JoinOptions& options);

// Waits for the store to come up. The options and the waiter must outlive it.
std::unique_ptr<Store> open_store(const JoinOptions& options, const Waiter& waiter);

std::unique_ptr<Store> serve_tcp_store(const JoinOptions& options, const Waiter& waiter);
std::unique_ptr<Store> dial_tcp_store(const JoinOptions& options, const Waiter& waiter);
std::unique_ptr<Store> open_file_store(const StoreAddress& address, const Waiter& waiter);
std::unique_ptr<Store> open_redis_store(const StoreAddress& address, const Waiter& waiter);
std::unique_ptr<Store> open_custom_store(const StoreAddress& address, const Waiter& waiter);

}  // namespace convoke
