#include "progress/gpu_use.hpp"

#include <algorithm>

#include "executor/device/workspace.hpp"
#include "memory/places.hpp"
#include "progress/lane.hpp"

namespace convoke {
namespace {

// Finds the one GPU that a call's stream and buffers are on.
class GpuChoice {
 public:
  GpuChoice(const std::optional<StreamOrder>& order, cuda::Gpu* earlier) : earlier_(earlier) {
    if (order) gpu_ = &cuda::Gpu::of(order->stream);
  }

  void add(std::string_view name, const MemoryPlace& place) {
    if (place.memory == CONVOKE_MEMORY_MANAGED) managed_ = place;
    if (place.memory != CONVOKE_MEMORY_DEVICE) return;
    if (gpu_ == nullptr) {
      gpu_ = &gpu_of(place);
      first_ = text("the {} buffer", name);
    } else if (gpu_->facts.ordinal != place.ordinal) {
      refuse("{} is on GPU {}, but the {} buffer is on GPU {}", first_, gpu_->facts.ordinal, name,
             place.ordinal);
    } else if (!belongs_to(*gpu_, place)) {
      refuse("{} and the {} buffer belong to different CUDA contexts", first_, name);
    }
  }

  // Any GPU reaches managed memory.
  cuda::Gpu& gpu() const {
    return gpu_ != nullptr ? *gpu_ : earlier_ != nullptr ? *earlier_ : gpu_of(managed_);
  }

 private:
  static bool belongs_to(const cuda::Gpu& gpu, const MemoryPlace& place) {
    return place.context != nullptr ? place.context == gpu.context
                                    : place.ordinal == gpu.facts.ordinal;
  }

  cuda::Gpu& gpu_of(const MemoryPlace& place) const {
    if (place.context != nullptr) return cuda::Gpu::of(place.context);
    if (earlier_ != nullptr && belongs_to(*earlier_, place)) return *earlier_;
    return cuda::Gpu::of(cuda::primary_context(place.ordinal));
  }

  cuda::Gpu* earlier_;
  cuda::Gpu* gpu_ = nullptr;
  std::string first_ = "the stream";
  MemoryPlace managed_;
};

}  // namespace

std::unique_ptr<GpuUse> GpuUse::of(Lane& lane, std::span<const NamedBuffer> buffers,
                                   const std::optional<StreamOrder>& order, NamedBuffer extra) {
  std::vector<std::pair<NamedBuffer, MemoryPlace>> on_gpu;
  const auto look_at = [&](const NamedBuffer& buffer) {
    const MemoryPlace place = locate(buffer.name, buffer.bytes);
    if (place.is_on_gpu()) on_gpu.emplace_back(buffer, place);
    return place.is_on_gpu() || buffer.bytes.empty();
  };
  const bool none_on_host = std::ranges::count_if(buffers, look_at) == std::ssize(buffers);
  look_at(extra);
  if (on_gpu.empty() && !order) return nullptr;

  auto use = std::make_unique<GpuUse>();
  GpuChoice choice(order, lane.gpu());
  for (const auto& [buffer, place] : on_gpu) {
    choice.add(buffer.name, place);
    use->buffers.push_back(buffer.bytes);
  }
  cuda::Gpu& gpu = choice.gpu();
  if (!on_gpu.empty()) use->workspace = lane.workspace_on(gpu);
  use->all_on_gpu = none_on_host && !on_gpu.empty();
  use->device = &gpu;
  return use;
}

std::shared_ptr<Request> start_on_stream(Lane& lane, std::unique_ptr<Task> task,
                                         const StreamOrder& order) {
  cuda::Gpu& gpu = *task->gpu->device;
  const cuda::InContext scope(gpu.context);
  task->gpu->marker = order.holds ? gpu.queue.hold(order.stream) : gpu.queue.mark(order.stream);
  // Nobody may ever wait for the call, so it goes to the progress thread at once.
  return lane.start(std::move(task), SIZE_MAX);
}

bool GpuUse::may_begin() const { return !marker || marker->reached(); }

bool GpuUse::has_on_gpu(const void* start) const {
  return std::ranges::any_of(
      buffers, [&](std::span<const std::byte> buffer) { return buffer.data() == start; });
}

}  // namespace convoke
