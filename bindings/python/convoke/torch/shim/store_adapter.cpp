#include "store_adapter.hpp"

#include <c10/util/Exception.h>

#include <algorithm>
#include <optional>

namespace convoke::pytorch {
namespace {

// Store::get would wait for a key that another rank has just removed. compareSet does not: it gives
// the key's value or, for an absent key, the expected one. No real value is this marker.
std::optional<std::vector<uint8_t>> get_if_present(c10d::Store& store, const std::string& key) {
  const std::vector<uint8_t> marker = {'a', 'b', 's', 'e', 'n', 't'};
  std::vector<uint8_t> value = store.compareSet(key, marker, marker);
  return value == marker ? std::nullopt : std::optional(std::move(value));
}

// All of PyTorch's own stores can. One written in Python may lack these two methods.
bool can_remove_keys(c10d::Store& store) try {
  const std::string unused_key = "convoke.unused";
  store.deleteKey(unused_key);
  return !get_if_present(store, unused_key);
} catch (const std::exception&) {
  return false;
}

}  // namespace

StoreAdapter::StoreAdapter(StorePtr store)
    : store_(std::move(store)), removes_(can_remove_keys(*store_)) {}

convoke_store_callbacks StoreAdapter::callbacks_for(std::shared_ptr<StoreAdapter> adapter) {
  const auto release = [](void* context) { delete static_cast<Share*>(context); };
  const bool removes = adapter->removes_;
  return {sizeof(convoke_store_callbacks), 0,      new Share(std::move(adapter)), set, get,
          removes ? remove : nullptr,      release};
}

std::string StoreAdapter::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

convoke_status StoreAdapter::with_store(
    void* context, c10::function_ref<convoke_status(c10d::Store&)> body) noexcept {
  StoreAdapter& adapter = **static_cast<Share*>(context);
  try {
    return body(*adapter.store_);
  } catch (const std::exception& error) {
    const std::lock_guard lock(adapter.mutex_);
    adapter.problem_ = c10::GetExceptionString(error);
    return CONVOKE_ERROR_SYSTEM;
  }
}

convoke_status StoreAdapter::set(void* context, const char* key, const void* value, size_t size) {
  return with_store(context, [&](c10d::Store& store) {
    const auto* bytes = static_cast<const uint8_t*>(value);
    store.set(key, std::vector<uint8_t>(bytes, bytes + size));
    return CONVOKE_OK;
  });
}

// It never waits: PyTorch's stores log a warning for each wait that times out.
convoke_status StoreAdapter::get(void* context, const char* key, int64_t /*wait_ms*/, void* value,
                                 size_t capacity, size_t* size) {
  const bool may_vanish = (*static_cast<Share*>(context))->removes_;
  return with_store(context, [&](c10d::Store& store) {
    if (!store.check({key})) return CONVOKE_PENDING;
    const auto found = may_vanish ? get_if_present(store, key) : store.get(key);
    if (!found) return CONVOKE_PENDING;
    *size = found->size();
    if (*size <= capacity) std::ranges::copy(*found, static_cast<uint8_t*>(value));
    return CONVOKE_OK;
  });
}

convoke_status StoreAdapter::remove(void* context, const char* key) {
  return with_store(context, [&](c10d::Store& store) {
    store.deleteKey(key);
    return CONVOKE_OK;
  });
}

}  // namespace convoke::pytorch
