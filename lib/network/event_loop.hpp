// Asio coroutines on one thread. Destroying a Task unwinds its coroutine at once, so a coroutine
// may use whatever outlives its Task.
#pragma once

// clang-format off: some versions of Asio use <utility> without including it.
#include <asio/awaitable.hpp>
#include <utility>
// clang-format on

#include <algorithm>
#include <functional>
#include <memory>

#include "base/time.hpp"

namespace convoke {

template <class T = void>
using Async = asio::awaitable<T>;

}  // namespace convoke

namespace convoke::network {

// A running coroutine, which is cancelled when this is destroyed. A coroutine may destroy its own
// Task, and then ends at its next wait.
class Task {
 public:
  struct State;

  Task() = default;
  explicit Task(std::shared_ptr<State> state) : state_(std::move(state)) {}
  Task(Task&&) noexcept = default;
  Task& operator=(Task other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Task();

 private:
  std::shared_ptr<State> state_;
};

// Copies refer to the same loop.
class EventLoop {
 public:
  struct State;

  EventLoop();

  // The coroutine starts in a later turn of the loop. An exception that ends it is logged.
  [[nodiscard]] Task spawn(Async<> body);

  // Any thread may call it.
  void post(std::function<void()> call);

  // Runs one turn, for which it waits until `until` at most.
  void run_one(Time until);

  // Runs the loop until `body` has ended, and throws what that throws. `before_turn` returns the
  // time until which the next turn may wait. If it throws, `body` is cancelled.
  void run_to_end(Async<> body, const std::function<Time()>& before_turn);

  // A time that has passed only lets the other coroutines have a turn.
  Async<> sleep_until(Time until);

  // Runs `work`, which may block, on a thread that nobody joins.
  Async<> run_in_background(std::function<void()> work);

 private:
  friend class Event;
  friend class Watch;

  std::shared_ptr<State> state_;
};

// Wakes one coroutine. A notification that comes before the wait is kept.
class Event {
 public:
  explicit Event(EventLoop& loop) : loop_(loop.state_.get()) {}

  void notify();

  // False if the time ran out.
  Async<bool> wait_until(Time until);

 private:
  EventLoop::State* loop_;
  bool is_notified_ = false;
  std::function<void()> wake_;
};

// Waits for a non-blocking descriptor, which must outlive it.
class Watch {
 public:
  Watch(EventLoop& loop, int descriptor);

  // These may return early.
  Async<> until_readable(Time until);
  Async<> until_writable(Time until);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Pauses between tries, which start short and double.
class Backoff {
 public:
  Duration next() {
    constexpr Duration kLongest = std::chrono::milliseconds(256);
    return pause_ = std::min(2 * pause_, kLongest);
  }

 private:
  Duration pause_ = std::chrono::microseconds(500);
};

}  // namespace convoke::network
