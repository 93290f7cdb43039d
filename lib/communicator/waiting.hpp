// Waits on a caller's thread for what the control thread decides.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>
#include <variant>

#include "base/error.hpp"
#include "base/time.hpp"

namespace convoke {

// Stops when either of two tokens does.
class EitherStop {
 public:
  EitherStop(const std::stop_token& first, const std::stop_token& second)
      : first_(first, Forward{source_}), second_(second, Forward{source_}) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  struct Forward {
    void operator()() { target.request_stop(); }
    std::stop_source target;
  };

  std::stop_source source_;
  std::stop_callback<Forward> first_;
  std::stop_callback<Forward> second_;
};

// Calls `ask` with a callback, and returns the value that the callback gets, or throws its error.
// If a stop is requested it calls `abandon`, but still returns a result that was already on its
// way.
template <class Value>
Value await_answer(std::string_view name, const std::stop_token& stop, auto ask, auto abandon) {
  // No answer comes once the process is exiting.
  constexpr Duration kLongestAbandonment = std::chrono::seconds(1);
  struct Answer {
    std::mutex mutex;
    std::condition_variable_any came;
    std::optional<std::variant<Value, Error>> value;
  };
  const auto answer = std::make_shared<Answer>();
  ask([answer](std::variant<Value, Error> value) {
    const std::lock_guard lock(answer->mutex);
    answer->value = std::move(value);
    answer->came.notify_one();
  });

  std::unique_lock lock(answer->mutex);
  const auto has_come = [&] { return answer->value.has_value(); };
  if (!answer->came.wait(lock, stop, has_come)) {
    abandon();
    if (!answer->came.wait_for(lock, kLongestAbandonment, has_come)) {
      fail(CONVOKE_ERROR_ABORTED, "the {} was aborted", name);
    }
  }
  if (const Error* error = std::get_if<Error>(&*answer->value)) throw Error(*error);
  return std::get<Value>(std::move(*answer->value));
}

}  // namespace convoke
