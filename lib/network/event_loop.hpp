// The control thread's event loop: Asio, behind an interface that is quick to compile. A timer,
// watch or background call that has been destroyed never calls back, so a task may capture `this`,
// and may destroy the object that ran it.
#pragma once

#include <functional>
#include <memory>

#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

using Task = std::function<void()>;

class EventLoop {
 public:
  EventLoop();

  // Any thread may call it.
  void post(Task task);

  // Runs tasks, and `after_each` between them, until one of them calls stop. Logs exceptions.
  void run(const Task& after_each);
  void stop();

 private:
  friend class Timer;
  friend class Watch;
  friend class BackgroundCall;

  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);

  // Each replaces the task that was set before.
  void at(Time time, Task task);
  void in(Duration span, Task task) { at(from_now(span), std::move(task)); }
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Owns a non-blocking socket and waits for it. Each wait calls back once, perhaps for nothing.
class Watch {
 public:
  Watch(EventLoop& loop, os::Descriptor socket);

  int fd() const;
  void when_readable(Task task);
  void when_writable(Task task);

  // Ends the watch.
  os::Descriptor release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Runs `work`, which may block, on a thread that nobody waits for, and then `done` on the loop.
class BackgroundCall {
 public:
  BackgroundCall(EventLoop& loop, Task work, Task done);

 private:
  std::shared_ptr<Task> done_;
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
