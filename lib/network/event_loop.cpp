// clang-format off
#include "network/asio_descriptors.hpp"
#include "network/event_loop.hpp"
// clang-format on

#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <optional>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/thread.hpp"

namespace convoke::network {
namespace {

// Unwinds the coroutine of a Task that has been destroyed.
struct Cancelled {};

void log_current_exception() {
  log(CONVOKE_LOG_WARNING, "the control plane met an error: {}", current_error().message);
}

Async<> keep_outcome(Async<> body, std::optional<std::exception_ptr>& outcome) {
  try {
    co_await std::move(body);
    outcome = nullptr;
  } catch (const std::exception&) {
    outcome = std::current_exception();
  }
}

}  // namespace

// Asio's own cancellation is not used: it lets a coroutine run on if its wait has already ended.
struct Task::State : std::enable_shared_from_this<State> {
  void resume();

  EventLoop::State* loop = nullptr;
  bool is_cancelled = false;
  uint64_t waits = 0;                  // how many of its waits have ended
  std::function<void()> continuation;  // while it waits
};

struct EventLoop::State {
  // Returns a function that ends the current task's next wait, and no later one.
  std::function<void()> waker() const {
    return [weak = std::weak_ptr(current), wait = current->waits] {
      if (const auto task = weak.lock(); task && task->waits == wait && task->continuation)
        task->resume();
    };
  }

  // Every kind of wait is built on this.
  Async<> suspend(Time until) {
    const std::shared_ptr<Task::State> task = current;
    if (task->is_cancelled) throw Cancelled();
    asio::steady_timer timer(context, until);
    if (until <= Clock::now()) {
      asio::post(context, waker());
    } else if (until != kNever) {
      timer.async_wait([wake = waker()](const asio::error_code&) { wake(); });
    }
    const auto keep = [&task](auto handler) {
      task->continuation = [kept = std::make_shared<decltype(handler)>(std::move(handler))] {
        (*kept)();
      };
    };
    co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(keep,
                                                                          asio::use_awaitable);
    if (task->is_cancelled) throw Cancelled();
  }

  Async<> run(std::shared_ptr<Task::State> task, Async<> body) {
    if (task->is_cancelled) co_return;
    current = task;
    try {
      co_await std::move(body);
    } catch (const Cancelled&) {
      co_return;
    } catch (...) {
      log_current_exception();
    }
  }

  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  std::shared_ptr<Task::State> current;
};

void Task::State::resume() {
  ++waits;
  const std::shared_ptr<State> interrupted = std::exchange(loop->current, shared_from_this());
  std::exchange(continuation, nullptr)();
  loop->current = interrupted;
}

Task::~Task() {
  if (!state_) return;
  state_->is_cancelled = true;
  if (state_->continuation) state_->resume();
}

// Asio opens its descriptors when the first timer is made. Making one here reports a lack of
// descriptors to the caller.
EventLoop::EventLoop() : state_(std::make_shared<State>()) {
  const asio::steady_timer first(state_->context);
}

Task EventLoop::spawn(Async<> body) {
  const auto task = std::make_shared<Task::State>();
  task->loop = state_.get();
  // co_spawn itself would start it at once, inside the caller.
  asio::post(state_->context, [task, body = std::move(body)]() mutable {
    asio::co_spawn(task->loop->context, task->loop->run(task, std::move(body)), asio::detached);
  });
  return Task(task);
}

void EventLoop::post(std::function<void()> call) { asio::post(state_->context, std::move(call)); }

void EventLoop::run_one(Time until) try {
  if (until == kNever) {
    state_->context.run_one();
  } else if (state_->context.run_one_until(until) == 0) {
    state_->context.poll_one();
  }
} catch (...) {
  log_current_exception();
}

void EventLoop::run_to_end(Async<> body, const std::function<Time()>& before_turn) {
  std::optional<std::exception_ptr> outcome;
  const Task task = spawn(keep_outcome(std::move(body), outcome));
  while (!outcome) run_one(before_turn());
  if (*outcome) std::rethrow_exception(*outcome);
}

Async<> EventLoop::sleep_until(Time until) { return state_->suspend(until); }

Async<> EventLoop::run_in_background(std::function<void()> work) {
  os::start_thread("convoke-lookup", [weak = std::weak_ptr(state_), work = std::move(work),
                                      wake = state_->waker()] {
    try {
      work();
    } catch (...) {
      log_current_exception();
    }
    if (const auto loop = weak.lock()) asio::post(loop->context, wake);
  }).detach();
  co_await state_->suspend(kNever);
}

void Event::notify() {
  is_notified_ = true;
  if (wake_) asio::post(loop_->context, std::exchange(wake_, nullptr));
}

Async<bool> Event::wait_until(Time until) {
  if (!is_notified_) {
    wake_ = loop_->waker();
    co_await loop_->suspend(until);
    wake_ = nullptr;
  }
  co_return std::exchange(is_notified_, false);
}

// Asio must not close the descriptor, since its owner also removes it from the list of those that a
// forked child closes.
struct Watch::State {
  State(EventLoop::State& loop, int descriptor) : loop(loop), borrowed(loop.context, descriptor) {}
  ~State() { borrowed.release(); }

  Async<> wait(asio::posix::descriptor_base::wait_type event, Time until) {
    borrowed.async_wait(event, [wake = loop.waker()](const asio::error_code&) { wake(); });
    co_await loop.suspend(until);
  }

  EventLoop::State& loop;
  asio::posix::stream_descriptor borrowed;
};

Watch::Watch(EventLoop& loop, int descriptor)
    : state_(std::make_shared<State>(*loop.state_, descriptor)) {}

Async<> Watch::until_readable(Time until) {
  return state_->wait(asio::posix::descriptor_base::wait_read, until);
}

Async<> Watch::until_writable(Time until) {
  return state_->wait(asio::posix::descriptor_base::wait_write, until);
}

}  // namespace convoke::network
