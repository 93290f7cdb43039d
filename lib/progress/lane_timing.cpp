// Measures where a lane's time goes, for the counters, `convoke status` and traces. A small call
// that ends while its thread is still spinning is not timed, unless there is a trace.
#include <algorithm>

#include "progress/lane.hpp"

namespace convoke {
namespace {

// Looking at the oldest few keeps a stall cheap when thousands of requests are pending.
constexpr int kTasksInStall = 256;

}  // namespace

void Lane::sort_without_repeats(std::vector<int>& ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

std::optional<status::Stall> Lane::stall() const {
  const std::lock_guard lock(events_mutex_);
  return published_stall_;
}

std::vector<int> Lane::connected_peers() const {
  const std::lock_guard lock(events_mutex_);
  return connected_peers_;
}

void Lane::begin_stall(Time now) {
  stalled_ = true;
  stall_.since = now;
  stall_.next_report = now + kSlow;
  stall_.ranks.clear();
  stall_.tasks.clear();
  const Task* task = halted_ ? nullptr : tasks_.front();
  for (int n = 0; task != nullptr && n < kTasksInStall; ++n, task = task->next) {
    const size_t listed = stall_.ranks.size();
    list_waits(*task, stall_.ranks);
    if (setup_.trace && stall_.ranks.size() > listed)
      stall_.tasks.emplace_back(task, stall_.ranks[listed]);
  }
  sort_without_repeats(stall_.ranks);
}

void Lane::publish_stall() {
  stall_.published = true;
  status::Stall stall{tasks_.front()->call, stall_.since, stall_.ranks};
  const std::lock_guard lock(events_mutex_);
  published_stall_ = std::move(stall);
}

void Lane::end_stall() {
  stalled_ = false;
  const Time now = Clock::now();
  const Duration waited = now - stall_.since;
  if (state_ == State::waiting) set_state(State::working, now);
  for (const int rank : stall_.ranks) {
    links_.traffic(rank).wait_nanoseconds.add(std::chrono::nanoseconds(waited).count());
  }
  for (const auto& [task, rank] : stall_.tasks) traced_waits_[task][rank] += waited;
  if (!halted_ && std::exchange(stall_.published, false)) {
    const std::lock_guard lock(events_mutex_);
    published_stall_.reset();
  }
}

// Records whether the lane is waiting for peers. A receive may be posted long before it is needed,
// so the message lane counts as waiting only while a caller is. A collective that needs no other
// rank is waiting for its own GPU, which does not count.
void Lane::time_pause(Time now) {
  const bool waits = listens_ ? callers_ > 0 && !tasks_.empty() : !stall_.ranks.empty();
  set_state(waits ? State::waiting : State::outside, now);
}

void Lane::time_start(Task& task) {
  task.began = Clock::now();
  if (state_ == State::outside) set_state(State::working, task.began);
}

void Lane::time_finish(Task& task) {
  const Time now = Clock::now();
  if (listens_ || tasks_.empty()) set_state(State::outside, now);
  if (!setup_.trace) return;
  const Time began = std::exchange(task.began, {});  // it has none if it failed in the queue
  const auto waits = traced_waits_.extract(&task);
  setup_.trace->record(traced(task), began != Time{} ? began : now,
                       waits ? waits.mapped() : std::map<int, Duration>(),
                       task.error ? &*task.error : nullptr);
}

void Lane::set_state(State state, Time now) {
  if (state == state_) return;
  setup_.clock->change(id_, std::exchange(state_, state), state, now);
  is_timed_ = setup_.trace || state != State::outside;
}

TracedCall Lane::traced(const Task& task) const {
  return {task.call, setup_.group, task.algorithm_name()};
}

}  // namespace convoke
