// The calls that one HLO collective has started, and the future that tells XLA how they ended.
#pragma once

#include <convoke.h>
#include <xla/ffi/api/ffi.h>

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "devices.hpp"

namespace convoke::jax {

class Requests {
 public:
  // Counts each Ctrl-C. JAX's wait for an array's values ends only with its program, so a call that
  // stays pending through one aborts its group.
  static inline std::atomic<int> interrupts = 0;

  // `call` takes the options that make it asynchronous.
  template <typename Call>
  void start(const Group& group, Call call) {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    convoke_request* request = nullptr;
    options.request = &request;
    group.check(call(&options));
    pending_.push_back({&group, request});
  }

  void fail(std::string message) {
    if (!failure_) failure_ = std::move(message);
  }

  // Even after a failure, the buffers go back to XLA only when every call has ended. XLA's thread
  // waits just briefly, since the peer may be waiting for other work that is queued on that thread.
  xla::ffi::Future finish() && {
    const xla::ffi::Promise promise;
    xla::ffi::Future future(promise);
    if (wait(kPatienceMs)) {
      report(promise);
    } else {
      std::thread([rest = std::move(*this), promise, seen = interrupts.load()]() mutable {
        while (!rest.wait(kMsBetweenInterruptChecks)) {
          if (interrupts != seen) convoke_comm_abort(rest.pending_.back().group->comm);
        }
        rest.report(promise);
      }).detach();
    }
    return future;
  }

 private:
  static constexpr int64_t kPatienceMs = 2;
  static constexpr int64_t kMsBetweenInterruptChecks = 300;

  struct Pending {
    const Group* group;
    convoke_request* request;
  };

  bool wait(int64_t timeout_ms) {
    for (; !pending_.empty(); pending_.pop_back()) {
      const auto [group, request] = pending_.back();
      const convoke_status status = convoke_request_wait(request, timeout_ms);
      if (status == CONVOKE_PENDING) return false;
      if (status != CONVOKE_OK) {
        convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
        convoke_request_outcome(request, &outcome);
        fail(group->explain(outcome));
      }
      convoke_request_free(request);
    }
    return true;
  }

  void report(xla::ffi::Promise promise) const {
    if (failure_) {
      promise.SetError(xla::ffi::Error::Internal("Convoke: " + *failure_));
    } else {
      promise.SetAvailable();
    }
  }

  std::vector<Pending> pending_;
  std::optional<std::string> failure_;
};

}  // namespace convoke::jax
