#include "network/event_loop.hpp"

// clang-format off: some versions of Asio use <utility> without including it.
#include <utility>
// clang-format on

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/thread.hpp"

namespace convoke::network {
namespace {

void log_exceptions(const Task& task) {
  try {
    task();
  } catch (...) {
    log(CONVOKE_LOG_WARNING, "the control thread met an error: {}", current_error().message);
  }
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
};

EventLoop::EventLoop() : state_(std::make_shared<State>()) {}

void EventLoop::post(Task task) { asio::post(state_->context, std::move(task)); }

void EventLoop::run(const Task& after_each) {
  const auto keep_running = asio::make_work_guard(state_->context);
  const Task run_one = [this] { state_->context.run_one(); };
  state_->context.restart();
  while (!state_->context.stopped()) {
    log_exceptions(after_each);
    log_exceptions(run_one);
  }
}

void EventLoop::stop() { state_->context.stop(); }

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  uint64_t setting = 0;  // Asio cannot cancel a wait that has expired but not yet run
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}

void Timer::at(Time time, Task task) {
  state_->timer.expires_at(time);
  state_->timer.async_wait([weak = std::weak_ptr(state_), setting = ++state_->setting,
                            task = std::move(task)](const asio::error_code&) {
    if (!weak.expired() && weak.lock()->setting == setting) task();
  });
}

void Timer::cancel() {
  ++state_->setting;
  state_->timer.cancel();
}

// Asio only borrows the socket, which must stay hidden from children until the moment it closes.
struct Watch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, os::Descriptor owned)
      : socket(std::move(owned)), borrowed(context, socket.get()) {}
  ~State() { borrowed.release(); }

  void wait(asio::posix::descriptor_base::wait_type event, Task task) {
    borrowed.async_wait(event,
                        [weak = weak_from_this(), task = std::move(task)](const asio::error_code&) {
                          if (!weak.expired()) task();
                        });
  }

  os::Descriptor socket;
  asio::posix::stream_descriptor borrowed;
};

Watch::Watch(EventLoop& loop, os::Descriptor socket)
    : state_(std::make_shared<State>(loop.state_->context, std::move(socket))) {}

int Watch::fd() const { return state_->socket.get(); }

void Watch::when_readable(Task task) {
  state_->wait(asio::posix::descriptor_base::wait_read, std::move(task));
}

void Watch::when_writable(Task task) {
  state_->wait(asio::posix::descriptor_base::wait_write, std::move(task));
}

os::Descriptor Watch::release() { return std::move(std::exchange(state_, nullptr)->socket); }

BackgroundCall::BackgroundCall(EventLoop& loop, Task work, Task done)
    : done_(std::make_shared<Task>(std::move(done))) {
  const Task finish = [weak = std::weak_ptr(done_)] {
    if (const auto done = weak.lock()) (*done)();
  };
  os::start_thread("convoke-lookup", [weak = std::weak_ptr(loop.state_), work = std::move(work),
                                      finish] {
    log_exceptions(work);
    if (const auto state = weak.lock()) asio::post(state->context, finish);
  }).detach();
}

}  // namespace convoke::network
