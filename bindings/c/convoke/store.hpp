// The stores through which ranks meet. Part of convoke.hpp.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "../convoke.h"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

// A key-value store of your own. It is used from any thread; an exception fails the creation.
class KeyValueStore {
 public:
  virtual ~KeyValueStore() = default;
  virtual void set(const std::string& key, std::string_view value) = 0;
  // It may wait up to `patience` for an absent key.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::milliseconds patience) = 0;
  virtual void remove(const std::string& /*key*/) {}
};

// See convoke_ticket_issue.
using Ticket = convoke_ticket;
inline Ticket issue_ticket() {
  Ticket ticket;
  detail::check(convoke_ticket_issue(&ticket));
  return ticket;
}

class Store {
 public:
  explicit Store(const Ticket& ticket) {
    convoke_store* store = nullptr;
    detail::check(convoke_store_create_from_ticket(&ticket, &store));
    handle_.reset(store);
  }

  explicit Store(const std::string& url) {
    convoke_store* store = nullptr;
    detail::check(convoke_store_create(url.c_str(), &store));
    handle_.reset(store);
  }

  explicit Store(std::shared_ptr<KeyValueStore> backend) {
    if (!backend) throw Error(CONVOKE_ERROR_INVALID_ARGUMENT, "the key-value store is null");
    const convoke_store_callbacks callbacks{
        sizeof callbacks, 0, new Backend(std::move(backend)), set, get, remove, release};
    convoke_store* store = nullptr;
    detail::check(convoke_store_create_custom(&callbacks, &store));
    handle_.reset(store);
  }

  convoke_store* handle() const { return handle_.get(); }

 private:
  using Backend = std::shared_ptr<KeyValueStore>;
  static KeyValueStore& backend_of(void* context) { return **static_cast<Backend*>(context); }

  static convoke_status set(void* context, const char* key, const void* value, size_t size) {
    return detail::guarded([&] {
      backend_of(context).set(key, {static_cast<const char*>(value), size});
      return CONVOKE_OK;
    });
  }

  static convoke_status get(void* context, const char* key, int64_t wait_ms, void* value,
                            size_t capacity, size_t* size) {
    return detail::guarded([&] {
      const auto found = backend_of(context).get(key, std::chrono::milliseconds(wait_ms));
      if (!found) return CONVOKE_PENDING;
      *size = found->size();
      if (*size <= capacity) found->copy(static_cast<char*>(value), *size);
      return CONVOKE_OK;
    });
  }

  static convoke_status remove(void* context, const char* key) {
    return detail::guarded([&] {
      backend_of(context).remove(key);
      return CONVOKE_OK;
    });
  }

  static void release(void* context) { delete static_cast<Backend*>(context); }

  std::unique_ptr<convoke_store, decltype(&convoke_store_destroy)> handle_{nullptr,
                                                                           convoke_store_destroy};
};

}  // namespace v1
}  // namespace convoke
