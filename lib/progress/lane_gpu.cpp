// How a lane takes on calls that use a GPU.
#include <algorithm>

#include "executor/device/device_links.hpp"
#include "progress/lane.hpp"

namespace convoke {

cuda::Gpu* Lane::gpu() const {
  const std::lock_guard lock(workspace_mutex_);
  return workspace_ ? &workspace_->gpu : nullptr;
}

std::shared_ptr<Workspace> Lane::workspace_on(cuda::Gpu& gpu) {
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
  if (&workspace_->gpu != &gpu) {
    refuse(
        "a rank keeps to one GPU and context: its earlier calls used GPU {}, and this one GPU {}",
        workspace_->gpu.facts.ordinal, gpu.facts.ordinal);
  }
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

// A GPU wakes nobody, so the lane must look, though less often the longer it has waited.
Time Lane::next_look_at_gpu(Time now) const {
  using namespace std::chrono_literals;
  return now + std::clamp<Duration>((now - stall_.since) / 16, 50us, 2ms);
}

}  // namespace convoke
