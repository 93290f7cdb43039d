// Sends and receives that wait for a stream, or whose memory is on a GPU.
#include <cstring>

#include "executor/device/device_links.hpp"
#include "progress/message_lane.hpp"

namespace convoke {

// Those that wait for their streams are passed by any that they could not be confused with.
bool MessageLane::begin_out_of_turn() {
  std::set<int> sends_held_up;  // by peer
  std::set<int> receives_held_up;
  const size_t waiting = admitted_.size();
  for (MessageTask* task : std::exchange(admitted_, {})) {
    std::set<int>& held_up =
        task->call.operation == Operation::send ? sends_held_up : receives_held_up;
    const bool behind = task->peer == CONVOKE_ANY_SOURCE
                            ? !held_up.empty()
                            : held_up.contains(task->peer) || held_up.contains(CONVOKE_ANY_SOURCE);
    if (behind || !task->may_begin()) {
      held_up.insert(task->peer);
      admitted_.push_back(task);
    } else {
      begin(*task);
    }
  }
  return admitted_.size() < waiting;
}

void MessageLane::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (device_) return device_->engine().copy(to, from, bytes);
  if (to != from && bytes > 0) std::memmove(to, from, bytes);
}

size_t MessageLane::wide_fragment_bytes() const {
  return device_->engine().workspace().wide_tile_bytes();
}

void MessageLane::end_after_gpu(MessageTask& task) {
  task.last_step = device_->milestone(task.peer);
  ending_.push_back(&task);
}

bool MessageLane::advance_gpu() {
  const bool moved = device_->pump();
  const auto ends = [this](MessageTask* task) {
    if (!device_->has_reached(*task->last_step)) return false;
    finish(*task);
    return true;
  };
  return ending_.remove_if(ends) > 0 || moved;
}

bool MessageLane::needs_peer(const MessageTask& task) {
  return task.begun && (!task.last_step || DeviceLinks::awaits_peer(*task.last_step));
}

}  // namespace convoke
