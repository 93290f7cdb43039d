// How a lane notices trouble, and how it ends its calls after a failure. The lane only reports
// what it sees: the control plane finds the rank at fault.
#include <algorithm>

#include "progress/lane.hpp"
#include "transports/tls_failure.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;

// How long a collective that came before the failure may stall before it fails too.
constexpr Duration kGrace = 50ms;

// How late the control thread may be with its diagnosis.
constexpr Duration kLongestLateness = 2s;

// A lane with calls checks the clock several times before the next deadline. If twice the interval
// passes between two checks, it concludes that its process was suspended.
constexpr int kChecksBeforeDeadline = 8;
constexpr Duration kShortestCheckInterval = 250ms;
constexpr Duration kLongestCheckInterval = 1s;

constexpr Duration kSlowSteps = kShortestCheckInterval / 8;

// The last resort, for when the control thread does not answer.
Error without_diagnosis(const FailureReport& report) {
  const std::string ranks = report.ranks.empty() ? "every rank" : name_ranks(report.ranks);
  switch (report.kind) {
    case FailureReport::Kind::closed:
      return {CONVOKE_ERROR_PEER_LOST, ranks + " closed its connection", report.ranks};
    case FailureReport::Kind::mismatch:
      return {CONVOKE_ERROR_MISMATCH, ranks + " made a different call", report.ranks};
    default:
      return {CONVOKE_ERROR_TIMEOUT, "nothing came from " + ranks, report.ranks};
  }
}

Error current_error_with_names(const LaneOwner& owner) try {
  throw;
} catch (const CorruptConnection& error) {
  return {error.status, error.describe(owner.name(error.ranks.own), owner.name(error.ranks.peer)),
          error.ranks_at_fault};
} catch (...) {
  return current_error();
}

}  // namespace

// Checks a stalled lane's deadlines and reports, before a thread sleeps. Returns when to check
// again.
Time Lane::inspect(Time now) {
  discount_suspension(now);
  if (!halted_) {
    const Time next_stall_check = check_stall(now);
    const Time next_deadline = check_deadlines(now);
    if (!halted_ && tasks_.empty()) return kNever;
    if (!halted_) return std::min({next_stall_check, next_deadline, now + check_interval_});
  }
  if (!report_ || failure_) return kNever;
  if (now >= diagnosis_due_) setup_.owner.announce(without_diagnosis(*report_));
  return std::min(diagnosis_due_, now + kShortestCheckInterval);
}

Time Lane::check_stall(Time now) {
  if (tasks_.empty()) return kNever;
  if (!stall_.published) publish_stall();

  if (failure_) {
    if (now >= stall_.since + kGrace) halt({});
    return stall_.since + kGrace;
  }
  if (now >= stall_.next_report) {
    const Task& oldest = *tasks_.front();
    if (oldest.may_begin()) setup_.owner.report(make_report(FailureReport::Kind::slow, oldest));
    if (setup_.trace) setup_.trace->record_stall(traced(oldest), stall_.ranks, now - stall_.since);
    stall_.next_report = now + (now - stall_.since);
  }
  return stall_.next_report;
}

// A scheduler may suspend a whole job, which must not make its calls time out. So a long gap
// between two checks postpones the deadlines. When steps are slow, each is followed by a check, so
// that a run of them is not mistaken for a suspension.
void Lane::discount_suspension(Time now) {
  const Time last = std::exchange(last_check_, now);
  const Task* oldest = tasks_.front();
  const bool had_call = oldest != nullptr && oldest->started != Time{};
  const Duration gap = had_call ? now - std::max(last, oldest->started) : Duration{};
  const bool has_slow_steps = !stalled_ && had_call && (unchecked_steps_ == 0 || gap > kSlowSteps);
  unchecked_steps_ = has_slow_steps ? 0 : kUsualUncheckedSteps;
  const Duration interval = std::max(check_interval_, kShortestCheckInterval);
  if (gap < 2 * interval) return;

  const Time began = now - gap + interval;
  const auto postpone = [&](Time& time) { time += now - std::clamp(time, began, now); };
  for (Task* task = tasks_.front(); task != nullptr; task = task->next) {
    if (task->started != Time{}) postpone(task->started);
  }
  postpone(stall_.since);
  stall_.next_report += now - began;
  diagnosis_due_ += now - began;
}

// Returns the next deadline. Until that has come, it looks only at the tasks made since it last
// ran.
Time Lane::check_deadlines(Time now) {
  discount_suspension(now);
  for (Task* task = tasks_.back(); task != nullptr && !task->deadline_noted;
       task = task->previous) {
    if (task->started == Time{}) task->started = now;
    next_deadline_ = std::min(next_deadline_, after(task->started, task->timeout));
    task->deadline_noted = true;
  }
  check_interval_ =
      std::clamp<Duration>((std::max(next_deadline_, now) - now) / kChecksBeforeDeadline,
                           kShortestCheckInterval, kLongestCheckInterval);
  if (now < next_deadline_) return next_deadline_;
  next_deadline_ = kNever;
  for (Task* task = tasks_.front(); task != nullptr && !halted_; task = task->next) {
    const Time deadline = after(task->started, task->timeout);
    if (deadline <= now) {
      // A collective in the queue is held up by the one at the front.
      const Task& late = task->call.sequence != 0 ? *tasks_.front() : *task;
      if (!late.may_begin()) {
        fail(CONVOKE_ERROR_TIMEOUT, "its stream is still busy with the work before the call");
      }
      halt(make_report(FailureReport::Kind::deadline, late));
      break;
    }
    next_deadline_ = std::min(next_deadline_, deadline);
  }
  return next_deadline_;
}

FailureReport Lane::make_report(FailureReport::Kind kind, const Task& task) const {
  FailureReport report{kind, task.call};
  list_waits(task, report.ranks);
  sort_without_repeats(report.ranks);
  return report;
}

void Lane::halt(FailureReport report) {
  halted_ = true;
  if (failure_) return apply_failure();
  report_ = report;
  diagnosis_due_ = Clock::now() + longest_diagnosis(setup_.size) + kLongestLateness;
  setup_.owner.report(std::move(report));
}

// The exception being handled is this rank's own fault, or names the ranks whose fault it is.
void Lane::fail_locally() noexcept try {
  halted_ = true;
  if (failure_) return apply_failure();
  Error cause = current_error_with_names(setup_.owner);
  if (cause.ranks_at_fault.empty()) {
    cause.message = text("{} cannot go on: {}", setup_.owner.name(setup_.rank), cause.message);
    cause.ranks_at_fault = {setup_.rank};
  }
  setup_.owner.announce(std::move(cause));
} catch (...) {
  // There is no memory for a message. This one is short enough to need none.
  const Error cause(CONVOKE_ERROR_SYSTEM, "out of memory");
  failure_ = {cause};
  if (device_) quiesce_gpu();
  try {
    links_.quiesce();
  } catch (...) {
    // The calls must end all the same.
  }
  while (!tasks_.empty()) {
    poison_outputs(*tasks_.front());
    finish(*tasks_.front(), cause);
  }
}

// Collectives that came before the failure go on, since other ranks have finished them.
void Lane::apply_failure() {
  const auto spared = [this](const Task& task) {
    return !halted_ && task.call.sequence != 0 && task.call.sequence < failure_->first_sequence;
  };
  if (failure_->first_sequence == 0 || (!tasks_.empty() && !spared(*tasks_.front()))) {
    halted_ = true;
    links_.quiesce();
    if (device_) quiesce_gpu();
  }
  for (Task* task = tasks_.front(); task != nullptr;) {
    Task& current = *std::exchange(task, task->next);
    if (spared(current)) continue;
    // Failing a call fills its outputs with poison if a stream may read them. An earlier call may
    // still be using those buffers, so such a call fails only when its turn comes.
    current.must_fail = !halted_ && stream_may_read_outputs(current);
    if (!current.must_fail) fail_task(current);
  }
}

void Lane::fail_task(Task& task) {
  Error error = failure_->error;
  const bool timed_out = error.status == CONVOKE_ERROR_TIMEOUT && task.started != Time{} &&
                         Clock::now() >= after(task.started, task.timeout);
  const std::string ending = timed_out ? "timed out after " + describe(task.timeout) : "failed";
  error.message = text("{} {}: {}", describe(task.call), ending, error.message);
  poison_outputs(task);
  finish(task, std::move(error));
}

}  // namespace convoke
