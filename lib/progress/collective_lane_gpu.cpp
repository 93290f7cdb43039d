// Collectives that may involve GPUs.
//
// A GPU needs far wider tiles than a CPU, yet where one rank's buffers live must not change what
// the others expect on the wire. So before a large call among ranks that may all have GPUs, they
// hold a poll: each names the widest tile that it can take, or 0, and the least counts.
#include <algorithm>

#include "executor/device/device_links.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {
namespace {

using Mode = DeviceEngine::Mode;

// The widest tile with which kernels can run this plan, or 0 if the CPU must.
size_t widest_tile(const CollectiveTask& task, const Plan& plan) {
  if (!task.gpu || !task.gpu->all_on_gpu || task.reduction.callback != nullptr ||
      plan.most_sources > cuda::kMostSources) {
    return 0;
  }
  const Workspace& workspace = *task.gpu->workspace;
  const size_t fits = workspace.scratch().size() / std::max<size_t>(plan.scratch_slots, 1);
  const size_t tile = std::min(workspace.wide_tile_bytes(), fits / kCacheLine * kCacheLine);
  return tile >= plan.tile_bytes ? tile : 0;
}

}  // namespace

void CollectiveLane::begin_with_gpus(CollectiveTask& task, const Plan& plan) {
  Reduction& reduction = task.reduction;
  if (reduction.factor_on_gpu != nullptr) {
    device_->engine().copy(reduction.factor.data(), reduction.factor_on_gpu,
                           type_info(reduction.dtype).size);
  }
  poll_ = {.open = task.poll_algorithm != nullptr};
  if (!poll_.open) return start_after_poll(task);

  poll_.tile_bytes = widest_tile(task, plan);
  const Blocks vote{.data = reinterpret_cast<std::byte*>(&poll_.tile_bytes),
                    .bytes = sizeof poll_.tile_bytes,
                    .longest = sizeof poll_.tile_bytes};
  poll_.binding = {vote, vote};
  poll_.minimum = {.dtype = CONVOKE_UINT64,
                   .element_size_log2 = 3,
                   .kernel = find_reduce_kernel(CONVOKE_UINT64, CONVOKE_MIN)};
  executor_.start(plans_.find({task.poll_algorithm}), poll_.binding, poll_.minimum,
                  mix(task.signature(), "poll"));
}

void CollectiveLane::start_after_poll(CollectiveTask& task) {
  poll_.open = false;
  const Plan& plan = plan_of(task);
  executor_.start(plan, task.binding, task.reduction, task.signature(),
                  task.gpu && task.gpu->workspace ? set_up_gpu(task, plan) : DeviceRun{});
}

DeviceRun CollectiveLane::set_up_gpu(const CollectiveTask& task, const Plan& plan) {
  DeviceEngine& engine = device_->engine();
  const size_t widest = widest_tile(task, plan);
  if (widest == 0) return {&engine};

  std::byte* scratch = engine.workspace().scratch().data();
  if (poll_.tile_bytes == 0) {
    engine.mode = Mode::gpu;
    return {&engine, {plan.tile_bytes, scratch}};
  }
  engine.mode = Mode::wide;
  device_->reconsider_ipc(plan.peers);
  return {&engine, {std::min<size_t>(poll_.tile_bytes, widest), scratch}};
}

bool CollectiveLane::advance_with_gpus(CollectiveTask& task) {
  const bool moved = executor_.advance();
  if (poll_.open && executor_.finished()) {
    start_after_poll(task);
    return true;
  }
  return (device_ && device_->pump()) || moved;
}

bool CollectiveLane::end_with_gpus() {
  if (device_ && !device_->is_idle()) return false;
  if (device_) device_->engine().mode = Mode::host;
  executor_.leave_device();
  return true;
}

void CollectiveLane::list_borrowers(std::vector<int>& ranks) const {
  device_->for_each_awaited([&](int peer) { ranks.push_back(peer); });
}

}  // namespace convoke
