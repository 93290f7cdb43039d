#include "progress/collective_lane.hpp"

namespace convoke {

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
  if (!running_) begin(task);
  if (task.algorithm != nullptr) {
    try {
      const bool moved = executor_.advance();
      if (!executor_.finished()) return moved || (is_stalled() && halt_if_peer_has_gone(task));
    } catch (const ForeignMessage& message) {
      report(task, message);
      return true;
    } catch (const LoanRecalled& loan) {
      halt({Symptom::Kind::closed, task.call, {loan.peer}});
      return true;
    }
  }
  end(task);
  return true;
}

void CollectiveLane::begin(CollectiveTask& task) {
  if (setup_.trace) task.began = Clock::now();
  if (task.algorithm == nullptr) return calls_.record(task.call);
  const bool scaled = task.reduction.scale_kernel != nullptr;
  const Plan& plan = plans_.find({task.algorithm, task.call.root, scaled});
  task.call.detail += plan.algorithm_hash;
  calls_.record(task.call);
  executor_.start(plan, task.binding, task.reduction, task.call.signature());
  running_ = true;
}

void CollectiveLane::end(CollectiveTask& task) {
  running_ = false;
  calls_.finish(task.call.sequence);
  if (task.on_success) task.on_success(task.call);
  finish(task);
}

void CollectiveLane::report(const CollectiveTask& task, const ForeignMessage& message) {
  Symptom symptom{Symptom::Kind::mismatch, task.call, {message.peer}};
  if (message.sent_bytes) {
    const size_t element = std::max<size_t>(type_info(task.call.dtype).size, 1);
    symptom.detail =
        text("it sent {} elements where rank {} expected {}", *message.sent_bytes / element,
             setup_.rank, message.expected_bytes / element);
  }
  halt(std::move(symptom));
}

void CollectiveLane::for_each_awaited(auto visit) const {
  executor_.for_each_awaited(visit);
  for (const int peer : links_.backlog()) visit(peer);
}

// Follows an attempt that moved nothing, so all that a closed channel held has been taken.
bool CollectiveLane::halt_if_peer_has_gone(const Task& task) {
  std::optional<int> gone;
  for_each_awaited([&](int peer) {
    if (links_.channel(peer) != nullptr && links_.channel(peer)->closed()) gone = peer;
  });
  if (gone) halt({Symptom::Kind::closed, task.call, {*gone}});
  return gone.has_value();
}

void CollectiveLane::list_waits(const Task& task, std::vector<int>& ranks) const {
  if (running_ && &task == tasks_.front())
    for_each_awaited([&](int peer) { ranks.push_back(peer); });
}

void CollectiveLane::list_senders(std::vector<int>& peers) const {
  if (running_) executor_.for_each_awaited([&](int peer) { peers.push_back(peer); });
}

}  // namespace convoke
