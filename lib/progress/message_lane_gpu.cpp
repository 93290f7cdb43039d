// Sends and receives that wait for a stream, or whose memory is on a GPU.
#include <algorithm>
#include <cstring>

#include "executor/device/device_links.hpp"
#include "progress/message_lane.hpp"

namespace convoke {
namespace {

// Takes tasks off the front of each queue while they are ready, and acts on them. True if any was.
bool take_leading(auto& queues, auto is_ready, auto act) {
  bool took = false;
  for (auto queue = queues.begin(); queue != queues.end();) {
    std::deque<MessageTask*>& tasks = queue->second;
    for (; !tasks.empty() && is_ready(*tasks.front()); tasks.pop_front()) {
      act(*tasks.front());
      took = true;
    }
    queue = tasks.empty() ? queues.erase(queue) : std::next(queue);
  }
  return took;
}

}  // namespace

void MessageLane::hold_up(MessageTask& task) {
  task.turn = turns_++;
  (task.is_send() ? held_up_sends_ : held_up_receives_)[task.peer].push_back(&task);
}

// For the first in its peer's queue: whether an earlier receive might match the same message.
bool MessageLane::is_behind_another(const MessageTask& task) const {
  if (task.is_send()) return false;
  const auto is_earlier = [&](const Queues::value_type& queue) {
    return queue.second.front()->turn < task.turn;
  };
  if (task.peer == CONVOKE_ANY_SOURCE) return std::ranges::any_of(held_up_receives_, is_earlier);
  const auto from_any = held_up_receives_.find(CONVOKE_ANY_SOURCE);
  return from_any != held_up_receives_.end() && is_earlier(*from_any);
}

// Begins the held-up tasks whose streams are ready. A task may overtake one that is still waiting
// only if the two could not match the same message.
bool MessageLane::begin_held_up() {
  const auto is_due = [this](MessageTask& task) {
    return task.may_begin() && !is_behind_another(task);
  };
  const auto start = [this](MessageTask& task) { begin(task); };
  const bool began_sends = take_leading(held_up_sends_, is_due, start);
  return take_leading(held_up_receives_, is_due, start) || began_sends;
}

void MessageLane::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (device_) return device_->engine().copy(to, from, bytes);
  if (to != from && bytes > 0) std::memmove(to, from, bytes);
}

size_t MessageLane::wide_fragment_bytes() const {
  return device_->engine().workspace().wide_tile_bytes();
}

void MessageLane::end_after_gpu(MessageTask& task) {
  task.last_step = device_->event(task.peer);
  ending_[task.peer].push_back(&task);
}

// One peer's events are reached in order.
bool MessageLane::advance_gpu() {
  const bool moved = device_->pump();
  const auto has_ended = [this](MessageTask& task) {
    return task.last_step && device_->has_reached(*task.last_step);
  };
  return take_leading(ending_, has_ended, [this](MessageTask& task) { retire(task); }) || moved;
}

bool MessageLane::needs_peer(const MessageTask& task) {
  return task.begun && (!task.last_step || DeviceLinks::awaits_peer(*task.last_step));
}

}  // namespace convoke
