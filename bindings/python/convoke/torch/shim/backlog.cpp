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
  if (operation->is_collective()) {
    collectives_[&operation->group()].push_back(std::move(operation));
  } else {
    messages_.emplace(key_of(*operation), operation);
  }
}

void Backlog::note_end(const Share& message) {
  const std::lock_guard lock(mutex_);
  if (messages_.contains(key_of(*message))) ended_messages_.push_back(message);
}

// An operation stays listed while it is being settled, so that other threads wait for that too.
void Backlog::settle_ended() {
  while (const Share operation = find_ended()) {
    operation->settle();
    remove(operation);
  }
}

void Backlog::settle_earlier_receives(const Operation& receive) {
  for (const int source : {receive.source(), CONVOKE_ANY_SOURCE}) {
    while (const Share first = first_receive(receive.group(), source, receive.tag())) {
      if (!first->has_ended()) break;
      first->settle();
      remove_message(*first);
    }
  }
}

void Backlog::remove_message(const Operation& message) {
  const std::lock_guard lock(mutex_);
  messages_.erase(key_of(message));
}

Backlog::Share Backlog::oldest_due(const Group* group) {
  const std::lock_guard lock(mutex_);
  const auto found = group != nullptr ? collectives_.find(group) : collectives_.begin();
  if (found != collectives_.end()) return found->second.front();
  for (const auto& [key, message] : messages_) {
    if (message->is_due() && (group == nullptr || group == &message->group())) return message;
  }
  return nullptr;
}

std::vector<Backlog::Share> Backlog::all() {
  const std::lock_guard lock(mutex_);
  std::vector<Share> all;
  for (const auto& [group, queue] : collectives_) all.insert(all.end(), queue.begin(), queue.end());
  for (const auto& [key, message] : messages_) all.push_back(message);
  return all;
}

Backlog::MessageKey Backlog::key_of(const Operation& message) {
  const int source = message.is_receive() ? message.peer().value_or(CONVOKE_ANY_SOURCE) : kSent;
  return {&message.group(), source, message.tag(), message.turn()};
}

Backlog::Share Backlog::find_ended() {
  const std::lock_guard lock(mutex_);
  for (const auto& [group, queue] : collectives_) {
    if (queue.front()->has_ended()) return queue.front();
  }
  return ended_messages_.empty() ? nullptr : ended_messages_.front();
}

void Backlog::remove(const Share& operation) {
  const std::lock_guard lock(mutex_);
  if (!operation->is_collective()) {
    messages_.erase(key_of(*operation));
    if (!ended_messages_.empty() && ended_messages_.front() == operation)
      ended_messages_.pop_front();
    return;
  }
  const auto found = collectives_.find(&operation->group());
  if (found == collectives_.end() || found->second.front() != operation) return;
  found->second.pop_front();
  if (found->second.empty()) collectives_.erase(found);
}

Backlog::Share Backlog::first_receive(const Group& group, int source, int tag) {
  const std::lock_guard lock(mutex_);
  const auto first = messages_.lower_bound({&group, source, tag, 0});
  const bool exists =
      first != messages_.end() && first->first <= MessageKey(&group, source, tag, UINT64_MAX);
  return exists ? first->second : nullptr;
}

}  // namespace convoke::pytorch
