// Collectives that may involve GPUs.
#include <algorithm>
#include <cstring>

#include "executor/device/device_links.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {
namespace {

using Mode = DeviceEngine::Mode;

bool kernels_can_run(const CollectiveTask& task, const Plan& plan) {
  return task.gpu && task.gpu->all_on_gpu && task.reduction.callback == nullptr &&
         plan.most_sources <= kMostDeviceSources;
}

// One wide tile already keeps enough bytes in flight, so the stages run only one tile apart.
Tiling wide_tiling(const Plan& plan, size_t tile_bytes) {
  return {.tile_bytes = tile_bytes, .message_bytes = plan.tiling.message_bytes, .lag = 1};
}

}  // namespace

// A kernel poisons its own. A block that is in place already may be the only copy of its data.
std::vector<std::span<std::byte>> CollectiveTask::outputs() const {
  if (kernels != nullptr) return {};
  const Operation operation = call.operation;
  const bool keeps_own_block = operation == Operation::broadcast
                                   ? rank == call.root
                                   : !reduces(operation) && binding.is_in_place(rank);
  if (!keeps_own_block) return binding.output.runs();

  const std::span<std::byte> own = binding.output[rank];
  std::vector<std::span<std::byte>> others;
  for (const std::span<std::byte> run : binding.output.runs()) {
    std::byte* const end = run.data() + run.size();
    others.emplace_back(run.data(), std::clamp(own.data(), run.data(), end));
    others.emplace_back(std::clamp(own.data() + own.size(), run.data(), end), end);
  }
  std::erase_if(others, [](std::span<std::byte> run) { return run.empty(); });
  return others;
}

// This builds a plan of its own to find the peers. The cached plans need the lane's lock, which
// must not be held while the driver is called.
void CollectiveLane::reserve_workspace(const CollectiveTask& task) {
  Workspace& workspace = *task.gpu->workspace;
  if (workspace.has_every_share()) return;
  const std::lock_guard lock(reserving_);
  const PlanCache::Key key{task.algorithm, task.call.root};
  if (reserved_for_.contains(key)) return;
  const Position position{setup_.rank, setup_.size, key.root, &decisions_.shape()};
  workspace.reserve(Plan(key.algorithm->schedule(position), setup_.rank, "", {}).peers);
  reserved_for_.insert(key);
}

void CollectiveLane::guard_operator(CollectiveTask& task) {
  users_operator_ = {task.reduction.callback, task.reduction.context};
  task.reduction.context = this;
  task.reduction.callback = [](void* lane, const void* left, const void* right, void* out,
                               size_t count, convoke_dtype dtype) {
    return static_cast<CollectiveLane*>(lane)->call_operator(left, right, out, count, dtype);
  };
}

// The operator gets copies, since the call may give up its buffers while the operator runs.
convoke_status CollectiveLane::call_operator(const void* left, const void* right, void* out,
                                             size_t count, convoke_dtype dtype) {
  const size_t bytes = count * type_info(dtype).size;
  const size_t stride = round_up(bytes, kCacheLine);
  std::byte* copies = operator_copies_.reserve(3 * stride);
  std::memcpy(copies, left, bytes);
  std::memcpy(copies + stride, right, bytes);
  const auto [function, context] = users_operator_;
  convoke_status status = CONVOKE_OK;
  enter_operator();
  try {
    status = function(context, copies, copies + stride, copies + 2 * stride, count, dtype);
  } catch (...) {
    leave_operator();
    throw;
  }
  leave_operator();
  std::memcpy(out, copies + 2 * stride, bytes);
  return status;
}

void CollectiveLane::fetch_factor(Reduction& reduction) {
  if (reduction.factor_on_gpu == nullptr) return;
  device_->engine().copy(reduction.factor.data(), reduction.factor_on_gpu,
                         type_info(reduction.dtype).size);
}

// 0 if kernels cannot run the call in tiles at least as wide as the CPU's.
size_t CollectiveLane::widest_tile(const CollectiveTask& task) {
  const Plan& plan = plan_of(task);
  if (!kernels_can_run(task, plan)) return 0;
  const Workspace& workspace = *task.gpu->workspace;
  const size_t for_one_line = plan.scratch_bytes({wide_tiling(plan, kCacheLine), SIZE_MAX / 2});
  const size_t lines = workspace.scratch().size() / std::max<size_t>(for_one_line, 1);
  const size_t tile = std::min(workspace.wide_tile_bytes(), lines * kCacheLine);
  return tile >= plan.tiling.tile_bytes ? tile : 0;
}

DeviceRun CollectiveLane::set_up_gpu(const CollectiveTask& task, const Plan& plan,
                                     size_t agreed_tile) {
  if (!task.gpu || !task.gpu->workspace) return {};
  DeviceEngine& engine = device_->engine();
  const std::span scratch = engine.workspace().scratch();
  if (agreed_tile != 0) {
    engine.mode = Mode::wide;
    device_->reconsider_ipc(plan.peers);
    return {&engine, {scratch.data(), wide_tiling(plan, agreed_tile)}};
  }
  const Pipeline pipeline(plan.tiling, plan.longest_block(task.binding));
  if (!kernels_can_run(task, plan) || plan.scratch_bytes(pipeline) > scratch.size())
    return {&engine};
  engine.mode = Mode::gpu;
  return {&engine, {scratch.data(), plan.tiling}};
}

bool CollectiveLane::pump_gpu() { return device_ && device_->pump(); }

bool CollectiveLane::end_with_gpus() {
  if (device_ && !device_->is_idle()) return false;
  if (device_) device_->engine().mode = Mode::host;
  executor_.leave_device();
  return true;
}

void CollectiveLane::list_unsettled_peers(std::vector<int>& ranks) const {
  device_->for_each_awaited([&](int peer) { ranks.push_back(peer); });
}

}  // namespace convoke
