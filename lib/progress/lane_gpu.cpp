// How a lane takes on calls that use a GPU.
#include <algorithm>

#include "executor/device/device_links.hpp"
#include "progress/lane.hpp"

namespace convoke {

Device* Lane::gpu() const {
  const std::lock_guard lock(workspace_mutex_);
  return workspace_ ? &workspace_->device : nullptr;
}

std::shared_ptr<Workspace> Lane::workspace_on(Device& gpu) {
  const std::lock_guard lock(workspace_mutex_);
  if (!workspace_) {
    workspace_ =
        std::make_shared<Workspace>(gpu, WorkspaceShape{.rank = setup_.rank,
                                                        .size = setup_.size,
                                                        .largest_message = largest_message_,
                                                        .largest_arrival = largest_arrival_,
                                                        .reduces = id_ == LaneId::collectives,
                                                        .for_nics = setup_.offers_rdma});
  }
  workspace_->device.require_same(gpu);
  return workspace_;
}

void Lane::adopt(GpuUse& use) {
  if (closed_) return;
  if (use.workspace && !device_) {
    device_ = std::make_shared<DeviceLinks>(use.workspace, links_, setup_.gpu_paths);
  }
  for (const std::span buffer : use.buffers) device_->engine().add(buffer);
  use.adopted = true;
  ++gpu_tasks_;
}

void Lane::disown(GpuUse& use) {
  if (!use.adopted) return;
  for (const std::span buffer : use.buffers) device_->engine().remove(buffer);
  --gpu_tasks_;
}

void Lane::wrap_channel(int peer) { device_->wrap(peer); }

void Lane::quiesce_gpu() { device_->engine().quiesce(); }

void Lane::leave_gpu() {
  device_.reset();
  const std::lock_guard lock(workspace_mutex_);
  workspace_.reset();
}

void Lane::enter_operator() {
  const std::lock_guard lock(operator_mutex_);
  if (is_interrupted_) release_streams_early();
  if (has_released_early_) fail(CONVOKE_ERROR_ABORTED, "the call was interrupted");
  is_in_operator_ = true;
}

void Lane::leave_operator() {
  const std::lock_guard lock(operator_mutex_);
  is_in_operator_ = false;
  if (has_released_early_) fail(CONVOKE_ERROR_ABORTED, "the call was interrupted");
}

void Lane::interrupt_operator() {
  const std::lock_guard lock(operator_mutex_);
  is_interrupted_ = true;
  if (is_in_operator_) release_streams_early();
}

// The thread that has the lane's lock is at a user's operator, and stays there meanwhile.
void Lane::release_streams_early() {
  for (const Task* task = tasks_.front(); task != nullptr; task = task->next) {
    has_released_early_ = has_released_early_ || stream_may_read_outputs(*task);
  }
  if (!has_released_early_) return;
  try {
    links_.quiesce();
  } catch (...) {
    // The streams must go on all the same.
  }
  if (device_) quiesce_gpu();
  for (Task* task = tasks_.front(); task != nullptr; task = task->next) {
    poison_outputs(*task);
    release_streams(*task);
  }
}

}  // namespace convoke
