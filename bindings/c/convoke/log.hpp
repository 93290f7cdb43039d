// Where the library's messages go. Part of convoke.hpp.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "../convoke.h"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

using LogCallback = std::function<void(convoke_log_level, std::string_view)>;

// An empty callback restores stderr. The callback must not throw.
inline void set_log_callback(LogCallback callback, convoke_log_level level = CONVOKE_LOG_WARNING) {
  static std::mutex mutex;
  static LogCallback* current = nullptr;  // not destroyed at exit, when the library may still log
  const convoke_log_fn forward = [](void* context, convoke_log_level severity,
                                    const char* message) noexcept {
    (*static_cast<LogCallback*>(context))(severity, message);
  };
  auto next = callback ? std::make_unique<LogCallback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(mutex);
  detail::check(convoke_set_log_callback(next ? forward : nullptr, next.get(), level));
  delete std::exchange(current, next.release());
}

}  // namespace v1
}  // namespace convoke
