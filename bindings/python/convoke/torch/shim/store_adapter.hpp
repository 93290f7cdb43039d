// PyTorch's store, as the library's callbacks see it.
#pragma once

#include <c10/util/FunctionRef.h>

#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "convoke.h"

namespace convoke::pytorch {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

class StoreAdapter {
 public:
  explicit StoreAdapter(StorePtr store);

  // The library shares the adapter until it calls `release`.
  static convoke_store_callbacks callbacks_for(std::shared_ptr<StoreAdapter> adapter);

  // What the store last threw. It is empty if nothing.
  std::string problem() const;

 private:
  using Share = std::shared_ptr<StoreAdapter>;

  static convoke_status with_store(void* context,
                                   c10::function_ref<convoke_status(c10d::Store&)> body) noexcept;
  static convoke_status set(void* context, const char* key, const void* value, size_t size);
  static convoke_status get(void* context, const char* key, int64_t wait_ms, void* value,
                            size_t capacity, size_t* size);
  static convoke_status remove(void* context, const char* key);

  const StorePtr store_;
  const bool removes_;
  mutable std::mutex mutex_;
  std::string problem_;
};

}  // namespace convoke::pytorch
