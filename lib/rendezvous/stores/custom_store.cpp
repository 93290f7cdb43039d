// The store behind the caller's callbacks.
#include <algorithm>

#include "base/error.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFirstCapacity = 4096;
constexpr Duration kLongestCall = 250ms;  // a stop request cannot interrupt a callback

int64_t milliseconds_until(Time until) {
  const Duration span = std::clamp<Duration>(until - Clock::now(), 0s, kLongestCall);
  return std::chrono::ceil<std::chrono::milliseconds>(span).count();
}

class CustomStore final : public PolledStore {
 public:
  CustomStore(const convoke_store_callbacks& callbacks, const Waiter& waiter)
      : PolledStore(waiter), callbacks_(callbacks) {}

  void set(const std::string& key, const std::string& value) override {
    ++requests_;
    check(callbacks_.set(callbacks_.context, key.c_str(), value.data(), value.size()), "set", key);
  }

  void remove(const std::string& key) override {
    if (callbacks_.remove == nullptr) return;
    ++requests_;
    check(callbacks_.remove(callbacks_.context, key.c_str()), "remove", key);
  }

 private:
  std::optional<std::string> try_get(const std::string& key, Time until) override {
    std::string value(kFirstCapacity, '\0');
    while (true) {
      ++requests_;
      size_t size = 0;
      const convoke_status status =
          callbacks_.get(callbacks_.context, key.c_str(), milliseconds_until(until), value.data(),
                         value.size(), &size);
      if (status == CONVOKE_PENDING) return std::nullopt;
      check(status, "get", key);
      if (size > kLargestValue) {
        fail(CONVOKE_ERROR_SYSTEM,
             "the store's `get` callback gave {} bytes for the key {}, but the limit is {}", size,
             key, kLargestValue);
      }
      const bool fitted = size <= value.size();
      value.resize(size);
      if (fitted) return value;
    }
  }

  static void check(convoke_status status, std::string_view callback, const std::string& key) {
    if (status == CONVOKE_OK) return;
    fail(CONVOKE_ERROR_SYSTEM, "the store's `{}` callback returned status {} for the key {}",
         callback, static_cast<int>(status), key);
  }

  const convoke_store_callbacks& callbacks_;
};

}  // namespace

std::unique_ptr<Store> open_custom_store(const StoreAddress& address, const Waiter& waiter) {
  return std::make_unique<CustomStore>(*address.callbacks, waiter);
}

}  // namespace convoke
