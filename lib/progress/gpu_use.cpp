#include "progress/gpu_use.hpp"

#include <algorithm>

#include "memory/device.hpp"
#include "memory/vendor.hpp"
#include "progress/lane.hpp"

namespace convoke {
namespace {

// Finds the one GPU that a call's stream and buffers are on.
class GpuChoice {
 public:
  GpuChoice(const std::optional<StreamOrder>& order, Device* earlier) : earlier_(earlier) {
    if (order) gpu_ = &vendor_in_use().device_of(order->stream);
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
      refuse("{} and the {} buffer belong to different contexts", first_, name);
    }
  }

  // Any GPU reaches managed memory.
  Device& gpu() const {
    return gpu_ != nullptr ? *gpu_ : earlier_ != nullptr ? *earlier_ : gpu_of(managed_);
  }

 private:
  static bool belongs_to(const Device& gpu, const MemoryPlace& place) {
    return place.context != nullptr ? place.context == gpu.facts.context
                                    : place.ordinal == gpu.facts.ordinal;
  }

  Device& gpu_of(const MemoryPlace& place) const {
    if (place.context == nullptr && earlier_ != nullptr && belongs_to(*earlier_, place)) {
      return *earlier_;
    }
    return vendor_in_use().device_of(place);
  }

  Device* earlier_;
  Device* gpu_ = nullptr;
  std::string first_ = "the stream";
  MemoryPlace managed_;
};

// Only a part of a buffer may have been pinned.
bool kernels_reach(const MemoryPlace& place, std::span<const std::byte> buffer) {
  return place.is_on_gpu() ||
         (place.memory == CONVOKE_MEMORY_PINNED &&
          buffer.data() + buffer.size() <= place.allocation.data() + place.allocation.size());
}

void poison_now(const Task& task) {
  Device* device = task.gpu && task.gpu->reaches_output ? task.gpu->device : nullptr;
  Ticket last = 0;
  for (const std::span output : task.outputs()) {
    if (device == nullptr) std::ranges::fill(output, kPoisonByte);
    if (device != nullptr) {
      last = device->submit(DeviceTask::fill(output.data(), kPoisonByte, output.size()), &task);
    }
  }
  try {
    if (device != nullptr) device->wait(last);
  } catch (const Error&) {
    device->withdraw(&task);  // a GPU that has faulted runs no later work either
  }
}

}  // namespace

std::unique_ptr<GpuUse> GpuUse::of(const Lane& lane, std::span<const NamedBuffer> buffers,
                                   const std::optional<StreamOrder>& order, NamedBuffer extra) {
  std::vector<std::pair<NamedBuffer, MemoryPlace>> on_gpu;
  bool reaches_output = false;
  const auto look_at = [&](const NamedBuffer& buffer) {
    const MemoryPlace place = locate(buffer.name, buffer.bytes);
    if (buffer.is_output) reaches_output = kernels_reach(place, buffer.bytes);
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
  use->device = &choice.gpu();
  use->all_on_gpu = none_on_host && !on_gpu.empty();
  use->reaches_output = reaches_output;
  use->is_captured = order && vendor_in_use().is_capturing(order->stream);
  return use;
}

bool GpuUse::may_begin() const { return !event || event->reached(); }

bool GpuUse::has_on_gpu(const void* start) const {
  return std::ranges::any_of(
      buffers, [&](std::span<const std::byte> buffer) { return buffer.data() == start; });
}

// The lane gets the task first, since recording may block until the event has been released: some
// debugging modes make every launch wait for its kernel.
std::shared_ptr<Request> start_at_event(Lane& lane, std::unique_ptr<Task> task,
                                        const StreamOrder& order) {
  GpuUse& use = *task->gpu;
  const auto outputs = use.reaches_output ? task->outputs() : std::vector<std::span<std::byte>>();
  const std::shared_ptr<StreamEvent> event = use.device->create_event({order.holds, outputs});
  use.event = event;
  // Nobody may ever wait for the call, so it goes to the progress thread at once.
  std::shared_ptr<Request> request = lane.start(std::move(task), SIZE_MAX);
  if (!fails_at_once(*request, order)) event->record(order.stream);
  return request;
}

bool fails_at_once(const Request& request, const StreamOrder& order) {
  return !order.has_request && request.error() != nullptr;
}

bool stream_may_read_outputs(const Task& task) {
  return task.request && (task.gpu || task.request->holds_stream());
}

// Until a stream has got to the call, its earlier work may still use the outputs. So the stream
// itself must then fill them, and other streams must wait for that.
void poison_outputs(Task& task) noexcept try {
  if (!stream_may_read_outputs(task) || (task.gpu && std::exchange(task.gpu->is_poisoned, true)))
    return;
  const std::shared_ptr<StreamEvent> event = task.gpu ? task.gpu->event : nullptr;
  if (!event || !event->poison()) poison_now(task);
  task.request->follow(event);
} catch (const std::bad_alloc&) {
  return;  // the call must end all the same
}

void release_streams(const Task& task) {
  if (task.gpu && task.gpu->event) task.gpu->event->release(nullptr);
  if (task.request) task.request->release_streams();
}

}  // namespace convoke
