// How a lane notices trouble, and how it ends its calls after a failure. The lane only sees
// symptoms: the control plane finds the rank at fault.
#include <algorithm>

#include "progress/lane.hpp"
#include "rendezvous/job.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSlow = 1s;

// How long a collective that came before the failure may stall before it fails too.
constexpr Duration kGrace = 50ms;

constexpr Duration kLongestWaitForDiagnosis = Job::kLongestDiagnosis + 2s;

// The last resort, for when the control thread does not answer.
Error without_diagnosis(const Symptom& symptom) {
  const std::string ranks = symptom.ranks.empty() ? "every rank" : name_ranks(symptom.ranks);
  switch (symptom.kind) {
    case Symptom::Kind::closed:
      return {CONVOKE_ERROR_PEER_LOST, ranks + " closed its connection", symptom.ranks};
    case Symptom::Kind::mismatch:
      return {CONVOKE_ERROR_MISMATCH, ranks + " made a different call", symptom.ranks};
    default:
      return {CONVOKE_ERROR_TIMEOUT, "nothing came from " + ranks, symptom.ranks};
  }
}

}  // namespace

std::vector<int> Lane::waiting_for() const {
  const std::lock_guard lock(news_mutex_);
  return waiting_for_;
}

bool Lane::has_gone(int rank) const {
  return links_.channel(rank) != nullptr && links_.channel(rank)->closed();
}

void Lane::begin_stall(Time now) {
  stalled_ = true;
  stall_.since = now;
  stall_.next_report = now + kSlow;
  stall_.waits.clear();
  if (halted_) return;
  list_waits(stall_.waits);
  // One wait for each rank is enough: that of its oldest task.
  std::stable_sort(stall_.waits.begin(), stall_.waits.end(),
                   [](Wait a, Wait b) { return a.rank < b.rank; });
  const auto same_rank = [](Wait a, Wait b) { return a.rank == b.rank; };
  stall_.waits.erase(std::unique(stall_.waits.begin(), stall_.waits.end(), same_rank),
                     stall_.waits.end());
}

void Lane::end_stall() {
  stalled_ = false;
  const auto waited = std::chrono::nanoseconds(Clock::now() - stall_.since).count();
  for (const Wait& wait : stall_.waits) links_.traffic(wait.rank).wait_nanoseconds.add(waited);
  if (!halted_ && std::exchange(stall_.published, false)) {
    const std::lock_guard lock(news_mutex_);
    waiting_for_.clear();
  }
}

// Looks a stalled lane over before a thread sleeps. Returns when to look again.
Time Lane::inspect(Time now) {
  if (!halted_) {
    const Time next_stall_check = check_stall(now);
    const Time next_deadline = check_deadlines(now);
    if (!halted_) return std::min(next_stall_check, next_deadline);
  }
  if (!symptom_ || failure_) return kNever;
  if (now >= diagnosis_due_) setup_.owner.announce(without_diagnosis(*symptom_));
  return diagnosis_due_;
}

Time Lane::check_stall(Time now) {
  if (tasks_.empty()) return kNever;
  if (!std::exchange(stall_.published, true)) {
    const std::lock_guard lock(news_mutex_);
    for (const Wait& wait : stall_.waits) waiting_for_.push_back(wait.rank);
  }

  for (const Wait& wait : stall_.waits) {
    if (!has_gone(wait.rank)) continue;
    halt({Symptom::Kind::closed, wait.task->call, {wait.rank}});
    return now;
  }

  if (failure_) {
    if (now >= stall_.since + kGrace) halt({});
    return stall_.since + kGrace;
  }
  if (now >= stall_.next_report) {
    setup_.owner.report(symptom_of(Symptom::Kind::slow, *tasks_.front()));
    stall_.next_report = now + (now - stall_.since);
  }
  return stall_.next_report;
}

// Returns the next deadline.
Time Lane::check_deadlines(Time now) {
  Time next = kNever;
  for (Task* task = tasks_.front(); task != nullptr && !halted_; task = task->next) {
    if (task->started == Time{}) task->started = now;
    const Time deadline = after(task->started, task->timeout);
    if (deadline <= now) {
      // A collective in the queue is held up by the one at the front.
      halt(symptom_of(Symptom::Kind::deadline, task->call.sequence != 0 ? *tasks_.front() : *task));
      break;
    }
    next = std::min(next, deadline);
  }
  return next;
}

Symptom Lane::symptom_of(Symptom::Kind kind, const Task& task) const {
  std::vector<Wait> waits;
  list_waits(waits);
  Symptom symptom{kind, task.call};
  for (const Wait& wait : waits) {
    if (wait.task == &task) symptom.ranks.push_back(wait.rank);
  }
  std::sort(symptom.ranks.begin(), symptom.ranks.end());
  symptom.ranks.erase(std::unique(symptom.ranks.begin(), symptom.ranks.end()), symptom.ranks.end());
  return symptom;
}

void Lane::halt(Symptom symptom) {
  halted_ = true;
  if (failure_) return apply_failure();
  symptom_ = symptom;
  diagnosis_due_ = Clock::now() + kLongestWaitForDiagnosis;
  setup_.owner.report(std::move(symptom));
}

// The exception being handled is this rank's own fault, or names the ranks whose fault it is.
void Lane::fail_locally() {
  halted_ = true;
  if (failure_) return apply_failure();
  Error cause = current_error();
  if (cause.ranks_at_fault.empty()) {
    cause.message = text("{} cannot go on: {}", setup_.owner.name(setup_.rank), cause.message);
    cause.ranks_at_fault = {setup_.rank};
  }
  setup_.owner.announce(std::move(cause));
}

// Collectives that came before the failure go on, since other ranks have finished them.
void Lane::apply_failure() {
  const auto spared = [this](const Task& task) {
    return !halted_ && task.call.sequence != 0 && task.call.sequence < failure_->first_sequence;
  };
  if (failure_->first_sequence == 0 || (!tasks_.empty() && !spared(*tasks_.front()))) {
    halted_ = true;
    links_.drop_unsent();
  }
  for (Task* task = tasks_.front(); task != nullptr;) {
    Task& current = *std::exchange(task, task->next);
    if (!spared(current)) fail_task(current);
  }
}

void Lane::fail_task(Task& task) {
  Error error = failure_->error;
  const bool timed_out = error.status == CONVOKE_ERROR_TIMEOUT && task.started != Time{} &&
                         Clock::now() >= after(task.started, task.timeout);
  const std::string ending = timed_out ? "timed out after " + describe(task.timeout) : "failed";
  error.message = text("{} {}: {}", describe(task.call), ending, error.message);
  finish(task, std::move(error));
}

}  // namespace convoke
