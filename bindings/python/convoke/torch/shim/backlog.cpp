#include "backlog.hpp"

#include <pthread.h>

#include "operation.hpp"

namespace convoke::pytorch {

// Never destroyed, since detached threads use it. A forked child starts afresh.
Backlog& Backlog::instance() {
  static Backlog* backlog = [] {
    pthread_atfork(nullptr, nullptr, [] { backlog = new Backlog; });
    return new Backlog;
  }();
  return *backlog;
}

void Backlog::add(Share operation) {
  const std::lock_guard lock(mutex_);
  queues_[queue_of(*operation)].push_back(std::move(operation));
}

// An operation stays listed while it is being settled, so that other threads wait for that too.
void Backlog::settle_ended() {
  while (const Share operation = find_ended()) {
    operation->settle();
    remove(operation);
  }
}

Backlog::Share Backlog::oldest_collective(const Group* group) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, queue] : queues_) {
    if (group != nullptr ? key == group : queue.front()->is_collective()) return queue.front();
  }
  return nullptr;
}

std::vector<Backlog::Share> Backlog::all() {
  const std::lock_guard lock(mutex_);
  std::vector<Share> all;
  for (const auto& [key, queue] : queues_) all.insert(all.end(), queue.begin(), queue.end());
  return all;
}

const void* Backlog::queue_of(const Operation& operation) {
  if (operation.is_collective()) return &operation.group();
  return &operation;
}

Backlog::Share Backlog::find_ended() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, queue] : queues_) {
    if (queue.front()->has_ended()) return queue.front();
  }
  return nullptr;
}

void Backlog::remove(const Share& operation) {
  const std::lock_guard lock(mutex_);
  const auto found = queues_.find(queue_of(*operation));
  if (found == queues_.end() || found->second.front() != operation) return;
  found->second.pop_front();
  if (found->second.empty()) queues_.erase(found);
}

}  // namespace convoke::pytorch
