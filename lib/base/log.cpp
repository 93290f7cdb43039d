#include "base/log.hpp"

#include <atomic>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/write_signals.hpp"

namespace convoke {
namespace {

struct Log {
  std::atomic<convoke_log_level> level = CONVOKE_LOG_WARNING;

  std::mutex sink_mutex;
  convoke_log_level stderr_level = CONVOKE_LOG_WARNING;
  convoke_log_fn callback = nullptr;
  void* context = nullptr;

  std::mutex backlog_mutex;
  std::deque<std::pair<convoke_log_level, std::string>> backlog;
};

// Never destroyed, since the library's threads may log while the process exits.
Log& the_log() {
  static Log& instance = *new Log;
  return instance;
}

thread_local bool must_not_block = false;

void emit(convoke_log_level level, const std::string& line) {
  static constexpr const char* kLabels[] = {"error", "warning", "info", "debug"};
  Log& state = the_log();
  const std::lock_guard lock(state.sink_mutex);
  if (state.callback != nullptr) {
    state.callback(state.context, level, line.c_str());
  } else {
    const WriteSignalsDiscarded guard;
    std::fprintf(stderr, "convoke %s: %s\n", kLabels[level - CONVOKE_LOG_ERROR], line.c_str());
  }
}

// A line stays in the backlog while it is emitted, so an empty backlog means that no thread is
// draining it.
void drain_backlog() {
  Log& state = the_log();
  std::unique_lock lock(state.backlog_mutex);
  while (!state.backlog.empty()) {
    const auto& [level, line] = state.backlog.front();
    lock.unlock();
    emit(level, line);
    lock.lock();
    state.backlog.pop_front();
  }
}

// A rank that has failed often exits at once, with the reason still in the backlog. The lock is
// only tried, since a forked child may find it held.
[[gnu::destructor]] void await_backlog_at_exit() {
  constexpr int kMostMilliseconds = 200;
  Log& state = the_log();
  for (int waited = 0; waited < kMostMilliseconds; ++waited) {
    if (const std::unique_lock lock(state.backlog_mutex, std::try_to_lock);
        lock && state.backlog.empty()) {
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

bool log_enabled(convoke_log_level level) {
  return level <= the_log().level.load(std::memory_order_relaxed);
}

void write_log(convoke_log_level level, std::string line) {
  constexpr size_t kLongestBacklog = 4096;
  if (!must_not_block) return emit(level, line);
  Log& state = the_log();
  const std::lock_guard lock(state.backlog_mutex);
  if (state.backlog.empty()) std::thread(drain_backlog).detach();
  if (state.backlog.size() < kLongestBacklog) state.backlog.emplace_back(level, std::move(line));
}

void set_stderr_log_level(convoke_log_level level) {
  Log& state = the_log();
  const std::lock_guard lock(state.sink_mutex);
  state.stderr_level = level;
  if (state.callback == nullptr) state.level = level;
}

void set_log_callback(convoke_log_fn callback, void* context, convoke_log_level level) {
  Log& state = the_log();
  const std::lock_guard lock(state.sink_mutex);
  state.callback = callback;
  state.context = context;
  state.level = callback != nullptr ? level : state.stderr_level;
}

void never_block_this_thread_on_the_log() { must_not_block = true; }

}  // namespace convoke
