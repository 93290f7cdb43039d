// Asynchronous calls, and a call's options. Part of convoke.hpp.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "../convoke.h"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

// An asynchronous call. Destroying or reusing it waits for the call to end, so that its buffers can
// go too; abort the communicator to end it early.
class Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Request& operator=(Request other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Request() {
    if (handle_ != nullptr) convoke_request_wait(handle_, CONVOKE_NO_TIMEOUT);
    detach();
  }

  // These three throw if the call failed. False means that it is still pending.
  bool test() { return has_ended(convoke_request_test(handle_)); }
  void wait() { has_ended(convoke_request_wait(handle_, CONVOKE_NO_TIMEOUT)); }
  bool wait_for(std::chrono::milliseconds limit) {
    return has_ended(convoke_request_wait(handle_, std::max<int64_t>(limit.count(), 0)));
  }

  // The callback runs once, on any thread, and must not throw.
  void on_completion(std::function<void(convoke_status)> callback) {
    using Callback = decltype(callback);
    auto owned = std::make_unique<Callback>(std::move(callback));
    const auto call = [](void* context, convoke_status status) noexcept {
      (*std::unique_ptr<Callback>(static_cast<Callback*>(context)))(status);
    };
    detail::check(convoke_request_on_completion(handle_, call, owned.get()));
    std::ignore = owned.release();
  }

  void hold_stream(void* stream) { detail::check(convoke_request_hold_stream(handle_, stream)); }

  // Lets the call go on without this handle. It still owns its buffers.
  void detach() noexcept { convoke_request_free(std::exchange(handle_, nullptr)); }

  convoke_request* handle() const { return handle_; }

 private:
  friend class Communicator;

  static convoke_request** slot_in(Request* request) {
    if (request == nullptr) return nullptr;
    *request = {};
    return &request->handle_;
  }

  bool has_ended(convoke_status status) const {
    if (status == CONVOKE_OK || status == CONVOKE_PENDING) return status == CONVOKE_OK;
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    detail::check(convoke_request_outcome(handle_, &outcome));
    throw detail::failure_in(outcome).value_or(Error(status, convoke_last_error()));
  }

  convoke_request* handle_ = nullptr;
};

inline constexpr std::chrono::milliseconds kNoTimeout{CONVOKE_NO_TIMEOUT};

struct Options {
  Request* request = nullptr;            // makes the call asynchronous
  std::chrono::milliseconds timeout{0};  // 0 means CONVOKE_TIMEOUT
  const char* algorithm = nullptr;
  bool exact = false;
  std::optional<void*> stream = {};
  bool stream_waits = true;  // false: CONVOKE_OPTION_AFTER_STREAM
  bool one_kernel = false;   // CONVOKE_OPTION_ONE_KERNEL
};

}  // namespace v1
}  // namespace convoke
