#include "progress/collective_lane.hpp"

#include "memory/device.hpp"

namespace convoke {

CollectiveLane::CollectiveLane(const LaneSetup& setup, const DecisionTable& decisions)
    : Lane(setup, LaneId::collectives, decisions.model().message_bytes()),
      decisions_(decisions),
      plans_(
          setup.rank, setup.size,
          [this](const Algorithm& algorithm) {
            return decisions_.model().tiling(algorithm, round_trip_.value_or(Duration::zero()));
          },
          &decisions.shape()),
      executor_(links_) {
  if (!decisions.shape().spans_hosts()) round_trip_ = Duration::zero();
}

void CollectiveLane::skip_turn(Operation operation) {
  auto task = std::make_unique<CollectiveTask>();
  task->call = {.operation = operation, .flags = Call::kRefused};
  start(std::move(task), 0);
}

void CollectiveLane::admit(Task& task) {
  calls_made_.add(1);
  task.call.sequence = calls_made_.value();
}

bool CollectiveLane::advance() {
  if (tasks_.empty()) return false;
  auto& task = static_cast<CollectiveTask&>(*tasks_.front());
  const bool with_gpus = task.involves_gpus();
  if (!running_) {
    if (with_gpus && task.kernels != nullptr) return watch_kernels();
    if (with_gpus && !task.may_begin()) return false;
    begin(task);
    if (with_gpus) return true;  // this ends any wait for its stream
  }
  if (task.algorithm != nullptr) {
    try {
      const bool moved =
          with_gpus || phase_ != Phase::call ? advance_with_votes(task) : executor_.advance();
      if (!executor_.finished() || (with_gpus && !end_with_gpus())) {
        return moved || (is_stalled() && halt_if_peer_has_gone(task));
      }
    } catch (const ForeignMessage& message) {
      report(task, message);
      return true;
    } catch (const BufferRevoked& revoked) {
      halt({FailureReport::Kind::closed, task.call, {revoked.peer}});
      return true;
    }
  }
  end(task);
  return true;
}

// When a task repeats the previous call, the executor still holds its program and only restarts it.
inline void CollectiveLane::begin(CollectiveTask& task) {
  if (task.call.count >= least_timed_count_) time_start(task);
  if (!task.follows_itself() || task.involves_gpus()) return begin_afresh(task);
  calls_.record(task.call);
  running_ = true;
  executor_.restart(task.reduction, task.signature());
}

[[gnu::noinline]] void CollectiveLane::begin_afresh(CollectiveTask& task) {
  if (task.algorithm == nullptr) return calls_.record(task.call);
  const Plan& plan = plan_of(task);
  if (task.last_run == 0) {
    task.call.detail += plan.algorithm_hash;
    task.fingerprint = task.call.fingerprint();
  }
  calls_.record(task.call);
  running_ = true;
  if (task.request) prepare_asynchronous(task);
  if (task.involves_gpus() || task.may_be_long) return begin_with_votes(task);
  executor_.start(plan, task.binding, task.reduction, task.signature());
}

// Only for such a call can a stream be waiting.
[[gnu::noinline]] void CollectiveLane::prepare_asynchronous(CollectiveTask& task) {
  if (task.must_fail) fail(CONVOKE_ERROR_ABORTED, "the communicator has failed");
  if (task.reduction.callback != nullptr && Device::any_is_open()) guard_operator(task);
}

inline void CollectiveLane::end(CollectiveTask& task) {
  running_ = false;
  calls_.finish(task.call.sequence);
  if (task.on_success) task.on_success();
  finish(task);
}

// A call that runs as one kernel needs no work from the lane. This ends those at the front of the
// queue that have finished, and reports a kernel's failure.
[[gnu::noinline]] bool CollectiveLane::watch_kernels() {
  bool moved = false;
  while (!tasks_.empty()) {
    auto& task = static_cast<CollectiveTask&>(*tasks_.front());
    if (task.kernels == nullptr) break;
    if (std::exchange(last_watched_, task.call.sequence) != task.call.sequence) {
      calls_.record(task.call);
    }
    std::optional<FailureReport> failure = task.kernels->failure();
    if (task.kernels->has_finished(task.ticket)) {
      end(task);
      moved = true;
    } else if (failure) {
      failure->call = task.call;
      halt(std::move(*failure));
      return true;
    } else {
      break;
    }
  }
  return moved;
}

void CollectiveLane::report(const CollectiveTask& task, const ForeignMessage& message) {
  FailureReport report{FailureReport::Kind::mismatch, task.call, {message.peer}};
  if (message.sent_bytes) {
    const size_t element = std::max<size_t>(type_info(task.call.dtype).size, 1);
    report.detail =
        text("it sent {} elements where rank {} expected {}", *message.sent_bytes / element,
             setup_.rank, message.expected_bytes / element);
  }
  halt(std::move(report));
}

void CollectiveLane::for_each_awaited(auto visit) const {
  executor_.for_each_awaited(visit);
  for (const int peer : links_.backlog()) visit(peer);
  std::vector<int> unsettled;
  if (device_) list_unsettled_peers(unsettled);
  for (const int peer : unsettled) visit(peer);
}

// Call it only after a step that moved nothing, which shows that a closed channel has no message
// left to read.
bool CollectiveLane::halt_if_peer_has_gone(const Task& task) {
  std::optional<int> gone;
  for_each_awaited([&](int peer) {
    Channel* channel = links_.channel(peer);
    if (channel != nullptr && channel->closed(Check::cheap)) gone = peer;
  });
  if (gone) halt({FailureReport::Kind::closed, task.call, {*gone}});
  return gone.has_value();
}

void CollectiveLane::list_waits(const Task& task, std::vector<int>& ranks) const {
  if (&task != tasks_.front()) return;
  if (running_) for_each_awaited([&](int peer) { ranks.push_back(peer); });
  if (const KernelGroup* kernels = static_cast<const CollectiveTask&>(task).kernels) {
    std::ranges::copy(kernels->awaited_ranks(), std::back_inserter(ranks));
  }
}

// This is known only in a step that reads from every rank. A rank whose message has come is then
// waiting too, so it is enough that all the missing ones run on other CPUs.
bool CollectiveLane::waits_for_other_cpus(int cpu) const {
  if (!running_ || executor_.sources_of_wait() < static_cast<size_t>(setup_.size)) return false;
  bool elsewhere = true;
  for_each_awaited([&](int peer) {
    const LocalPeer* local = links_.local_peer(peer);
    elsewhere = elsewhere && local != nullptr && local->peer_cpu().value_or(cpu) != cpu;
  });
  return elsewhere;
}

void CollectiveLane::list_senders(std::vector<int>& peers) const {
  if (!running_) return;
  executor_.for_each_awaited([&](int peer) { peers.push_back(peer); });
  peers.insert(peers.end(), links_.posted().begin(), links_.posted().end());
  if (device_) list_unsettled_peers(peers);
}

}  // namespace convoke
