#include "group.hpp"

#include <c10/util/Exception.h>

#include <algorithm>
#include <optional>

namespace convoke::pytorch {
namespace {

constexpr Milliseconds kLongestTimeout = std::chrono::hours(24 * 365);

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

// PyTorch's store, as the library's callbacks see it.
class StoreAdapter {
 public:
  explicit StoreAdapter(c10::intrusive_ptr<c10d::Store> store)
      : store_(std::move(store)), removes_(can_remove_keys(*store_)) {}

  // The library shares the adapter until it calls `release`.
  static convoke_store_callbacks callbacks_for(std::shared_ptr<StoreAdapter> adapter) {
    const auto release = [](void* context) { delete static_cast<Share*>(context); };
    const bool removes = adapter->removes_;
    return {sizeof(convoke_store_callbacks), 0,      new Share(std::move(adapter)), set, get,
            removes ? remove : nullptr,      release};
  }

  std::string problem() const {
    const std::lock_guard lock(mutex_);
    return problem_;
  }

 private:
  using Share = std::shared_ptr<StoreAdapter>;

  template <class Body>
  static convoke_status with_store(void* context, Body body) noexcept {
    StoreAdapter& adapter = **static_cast<Share*>(context);
    try {
      return body(*adapter.store_);
    } catch (const std::exception& error) {
      const std::lock_guard lock(adapter.mutex_);
      adapter.problem_ = c10::GetExceptionString(error);
      return CONVOKE_ERROR_SYSTEM;
    }
  }

  static convoke_status set(void* context, const char* key, const void* value, size_t size) {
    return with_store(context, [&](c10d::Store& store) {
      const auto* bytes = static_cast<const uint8_t*>(value);
      store.set(key, std::vector<uint8_t>(bytes, bytes + size));
      return CONVOKE_OK;
    });
  }

  // It never waits: PyTorch's stores log a warning for each wait that times out.
  static convoke_status get(void* context, const char* key, int64_t /*wait_ms*/, void* value,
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

  static convoke_status remove(void* context, const char* key) {
    return with_store(context, [&](c10d::Store& store) {
      store.deleteKey(key);
      return CONVOKE_OK;
    });
  }

  const c10::intrusive_ptr<c10d::Store> store_;
  const bool removes_;
  mutable std::mutex mutex_;
  std::string problem_;
};

}  // namespace

void fail(const std::string& message) { C10_THROW_ERROR(DistBackendError, "Convoke: " + message); }

convoke_options options_with(Milliseconds timeout) {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.timeout_ms = std::clamp(timeout, Milliseconds(1), kLongestTimeout).count();
  return options;
}

void Group::meet(c10::intrusive_ptr<c10d::Store> store, int rank, int size, Milliseconds timeout) {
  const auto adapter = std::make_shared<StoreAdapter>(std::move(store));
  const convoke_store_callbacks callbacks = StoreAdapter::callbacks_for(adapter);
  const std::string deadline = std::to_string(options_with(timeout).timeout_ms) + "ms";
  const convoke_setting setting{"timeout", deadline.c_str()};
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.flags = CONVOKE_CONFIG_RANK;
  config.rank = rank;
  config.size = size;
  config.settings = &setting;
  config.setting_count = 1;
  check(convoke_store_create_custom(&callbacks, &config.store));

  convoke_comm* comm = nullptr;
  convoke_request* request = nullptr;
  config.request = &request;
  const convoke_status status = convoke_comm_create(&config, &comm);
  convoke_store_destroy(config.store);
  check(status);
  try {
    adopt(await_creation(comm, request));
  } catch (const c10::DistBackendError&) {
    if (adapter->problem().empty()) throw;
    fail("PyTorch's store failed while the ranks met: " + adapter->problem());
  }
}

void Group::adopt(Comm comm) {
  const std::lock_guard lock(mutex_);
  comm_ = std::move(comm);
}

Comm Group::await_creation(convoke_comm* comm, convoke_request* request) const {
  Comm owned(comm, convoke_comm_destroy);
  const std::shared_ptr<convoke_request> creation(request, convoke_request_free);
  wait_interruptibly([&](Milliseconds slice) {
    return convoke_request_wait(request, slice.count()) != CONVOKE_PENDING;
  });
  check(convoke_request_test(request));
  return owned;
}

Comm Group::share() const {
  Comm comm = share_if_open();
  if (!comm) fail("the process group has been destroyed");
  return comm;
}

void Group::abort() const {
  if (const Comm comm = share_if_open()) convoke_comm_abort(comm.get());
}

void Group::close() {
  Comm last;  // destroyed once the lock is free
  const std::lock_guard lock(mutex_);
  last.swap(comm_);
}

uint64_t Group::global_rank(int rank) const { return is_default() ? rank : global_ranks_.at(rank); }

void Group::check(convoke_status status) const {
  if (status == CONVOKE_OK) return;
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  std::string culprits;
  bool renumbered = false;
  for (size_t i = 0; i < outcome.fault_count; ++i) {
    const int rank = outcome.ranks_at_fault[i];
    if (!is_default() && static_cast<size_t>(rank) >= global_ranks_.size()) continue;
    culprits += c10::str(i > 0 ? ", " : "", "global rank ", global_rank(rank));
    renumbered |= global_rank(rank) != static_cast<uint64_t>(rank);
  }
  const std::string preface =
      renumbered ? c10::str("at fault: ", culprits, ". In the subgroup's own numbers: ") : "";
  fail(preface + outcome.message + (outcome.status == CONVOKE_ERROR_TIMEOUT ? kTimeoutHint : ""));
}

Comm Group::share_if_open() const {
  const std::lock_guard lock(mutex_);
  return comm_;
}

}  // namespace convoke::pytorch
