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

// It replaces a value that the caller's store cannot remove.
constexpr std::string_view kRemoved = "-";

class CustomStore final : public Store {
 public:
  CustomStore(const convoke_store_callbacks& callbacks, network::EventLoop& loop)
      : callbacks_(callbacks), loop_(loop) {}

  Async<> set(std::string key, std::string value) override {
    ++requests_;
    co_return check(callbacks_.set(callbacks_.context, key.c_str(), value.data(), value.size()),
                    "set", key);
  }

  // The callback blocks the event loop, so the loop gets a turn before each call.
  Async<std::optional<std::string>> get(std::string key, Time until) override {
    co_await loop_.sleep_until(Time());
    std::optional<std::string> value = call_get(key, until);
    if (value == kRemoved) value.reset();
    co_return value;
  }

  Async<> remove(std::string key) override {
    if (callbacks_.remove == nullptr) co_return co_await set(key, std::string(kRemoved));
    ++requests_;
    check(callbacks_.remove(callbacks_.context, key.c_str()), "remove", key);
  }

 private:
  std::optional<std::string> call_get(const std::string& key, Time until) {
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
  network::EventLoop& loop_;
};

}  // namespace

std::unique_ptr<Store> make_custom_store(const JoinOptions& options, network::EventLoop& loop,
                                         const MeetingClock& /*clock*/) {
  return std::make_unique<CustomStore>(*options.store->callbacks, loop);
}

}  // namespace convoke
